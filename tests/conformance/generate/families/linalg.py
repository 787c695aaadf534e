"""The feature `linalg`."""
import scipy.linalg

from harness import *

LA, TLA = np.linalg, torch.linalg
RANK_1 = [[1, 2, 3], [2, 4, 6], [-1, -2, -3]]
RANK_2 = [[1, 2, 4], [2, 4, 8], [0, 1, 3]]
WITH_NAN = [[1, 2, 0], [NAN, 4, 1], [0, 1, 3]]
SHAPES = Run(M=5, N=3), Run(M=2, N=4), Run(M=3, N=3)
EMPTY = Run(M=0, N=3), Run(M=3, N=0)


def signs(vectors, axis):
    """What makes the element of greatest magnitude in each vector positive."""
    return np.sign(np.take_along_axis(vectors, abs(vectors).argmax(axis, keepdims=True), axis)) if vectors.size else 1


def or_nan(function):
    """NumPy raises for a NaN, or gives some numbers beside NaNs. JAX's convention is all NaN."""
    return by_numpy(lambda a, *rest: function(a, *rest) if np.isfinite(a).all() else [y * NAN for y in flatten(function(np.nan_to_num(a, posinf=1), *rest))])


def svd(a):
    u, s, vt = LA.svd(a, full_matrices=False)
    sign = signs(vt, -1)
    return (u * sign.mT, s, vt * sign) if vt.size else (u, s, vt)


def eigh(a):
    w, v = LA.eigh(a)
    return w, v * signs(v, -2)


def lstsq(a, b, rcond=None):
    return LA.lstsq(a, b, rcond)[0]


def twice(loss):
    """The gradient of a loss, and that of the gradient's squared length."""

    def oracle(a):
        (g,) = torch.autograd.grad(loss(a.requires_grad_()), a, create_graph=True)
        return g, torch.autograd.grad(g.square().sum(), a)

    return by_torch(oracle)


def symmetric(rng, shape, sizes):
    a = np.round(rng.uniform(-1, 1, shape), 2)
    return a + a.mT


def cofactors(a):
    def minor(i, j):
        return LA.det(np.delete(np.delete(a, i, 0), j, 1))

    return np.array([[(-1) ** (i + j) * minor(i, j) for j in range(len(a))] for i in range(len(a))]).reshape(a.shape)


TWICE = "let g = grad(loss, a);\n(g, grad(sum(square(g)), a))"

case("qr", "a: f64[M, N]", "qr(a)", "f64[?, ?] f64[?, ?]", by_numpy(LA.qr), *SHAPES, *EMPTY, Run(M=12, N=11),
     Run(a=np.zeros((3, 2))), Run(a=[[0, 1], [0, 2], [0, 2]]), Run(a=[[2, 1], [0, -3]]), Run(a=[[3e200, 1e-200], [4e200, 0]]), Run(a=[[NAN, 1], [2, 3]]))
case("qr_static_batch", "a: f32[B, 4, 3]", "qr(a)", "f32[?, 4, 3] f32[?, 3, 3]", by_numpy(LA.qr))
case("qr_rank_deficient", "a: f32[3, 3]", "let (q, r) = qr(a);\n(matmul(q, r), matmul(transpose(q), q), r[0])", "f32[3, 3] f32[3, 3] f32[3]",
     by_numpy(lambda a: (lambda q, r: (q @ r, q.T @ q, r[0]))(*LA.qr(a))), Run(a=RANK_1), Run(a=RANK_2))
case("qr_gradient", "a: f64[M, N]", "let (q, r) = qr(a);\nlet loss = sum(exp(q)) + sum(sin(r));\n" + TWICE, "f64[?, ?] f64[?, ?]",
     twice(lambda a: (lambda q, r: q.exp().sum() + r.sin().sum())(*TLA.qr(a))), *SHAPES, Refused(a=[[0, 1], [0, 2]]))
case("qr_gradient_of_one_result", "a: f64[B, 2, 3]", "(grad(sum(exp(qr(a).0)), a), grad(sum(sin(qr(a).1)), a))", "f64[?, 2, 3] f64[?, 2, 3]",
     by_torch(lambda a: [torch.autograd.grad(f(TLA.qr(a.requires_grad_())[i]).sum(), a) for i, f in enumerate([torch.exp, torch.sin])]))

case("svd", "a: f64[M, N]", "svd(a)", "f64[?, ?] f64[?] f64[?, ?]", or_nan(svd), *SHAPES, *EMPTY, Run(M=9, N=2), Run(M=1, N=1),
     Run(a=[[3e200, 1e200], [-4e200, 2e200]]), Run(a=WITH_NAN), Run(a=[[INF, 1]]))
case("svd_static_batch", "a: f32[B, 2, 3]", "svd(a)", "f32[?, 2, 2] f32[?, 2] f32[?, 2, 3]", by_numpy(svd))
case("svd_rank_deficient", "a: f64[N, N]", "let (u, s, vt) = svd(a);\n(s, matmul(u * s, vt), matmul(transpose(u), u))", "f64[?] f64[?, ?] f64[?, ?]",
     by_numpy(lambda a: (lambda u, s, vt: (s, u * s @ vt, u.T @ u))(*LA.svd(a))), Run(a=RANK_1), Run(a=RANK_2), Run(a=np.zeros((2, 2))))
case("svd_gradient", "a: f64[M, N]", "let (u, s, vt) = svd(a);\nlet loss = sum(sin(matmul(u * sqrt(s), vt))) + sum(cos(u));\n" + TWICE, "f64[?, ?] f64[?, ?]",
     twice(lambda a: (lambda u, s, vt: (u * s.sqrt() @ vt).sin().sum() + u.cos().sum())(*TLA.svd(a, False))), *SHAPES)
case("svd_gradient_of_one_side", "a: f64[B, 2, 3]", "(grad(sum(cos(svd(a).0)), a), grad(sum(cos(svd(a).2)), a))", "f64[?, 2, 3] f64[?, 2, 3]",
     by_torch(lambda a: [torch.autograd.grad(TLA.svd(a.requires_grad_(), False)[i].cos().sum(), a) for i in (0, 2)]))
case("svd_gradient_of_repeated_values", "a: f32[M, N]", "grad(sum(square(svd(a).1)), a)", "f32[?, ?]", torch_gradient(lambda a: TLA.svdvals(a).square().sum(), 0),
     Run(a=np.eye(3, 2)), Run(a=RANK_1), Run(a=np.zeros((2, 3))), *EMPTY)

case("eigh", "a: f64[N, N]", "eigh(a)", "f64[?] f64[?, ?]", or_nan(eigh), AUTO, Run(N=1), Run(a=WITH_NAN), Run(a=[[2e200, 0], [1e200, -1e200]]))
case("eigh_reads_the_lower_triangle", "a: f32[B, 3, 3]", "eigh(a)", "f32[?, 3] f32[?, 3, 3]", by_numpy(eigh), AUTO, Run(a=[[[1, NAN, INF], [2, 5, NAN], [0, 1, 3]]]))
case("eigh_repeated", "a: f64[3, 3]", "let (w, v) = eigh(a);\n(w, matmul(v * w, transpose(v)), grad(sum(exp(w)), a))", "f64[3] f64[3, 3] f64[3, 3]",
     by_numpy(lambda a: (LA.eigvalsh(a), a, scipy.linalg.expm(a))), Run(a=np.eye(3)), Run(a=np.ones((3, 3))), Run(a=np.zeros((3, 3))))
case("eigh_gradient", "a: f64[N, N]", "let (w, v) = eigh(a);\nlet loss = sum(cos(v) * w);\n" + TWICE, "f64[?, ?] f64[?, ?]",
     twice(lambda a: (lambda w, v: (v.cos() * w).sum())(*TLA.eigh((a + a.T) / 2))), Run(N=2), Run(N=4), a=symmetric)

case("lstsq", "a: f64[M, N], b: f64[M, 2]", "lstsq(a, b)", "f64[?, 2]", or_nan(lstsq), *SHAPES, *EMPTY, Run(a=RANK_1), Run(a=RANK_2), Run(a=RANK_1[:2]),
     Run(a=[[1, 1], [2, 2], [3, 3]]), Run(a=np.zeros((2, 3))), Run(a=WITH_NAN), Run(a=[[1e-200], [2e-200]]), Fails(M=3, b=Shaped(2, 2)))
case("lstsq_vector", "a: f32[M, 3], b: f32[M]", "lstsq(a, b)", "f32[3]", by_numpy(lstsq), AUTO, Run(a=RANK_2), Run(a=np.vander([0, 900, 2000, 3100, 4000], 3)))
case("lstsq_rcond", "a: f64[3, 3], b: f64[3], rcond: f64[]", "lstsq(a, b, rcond = rcond)", "f64[3]", by_numpy(lstsq),
     Run(a=np.diag([1, 1e-3, 0.5]), rcond=0.01), Run(rcond=0.5), Run(rcond=0), Refused(rcond=-1))
case("lstsq_broadcast", "a: f32[B, 1, 4, 2], b: f32[3, 4, 1]", "lstsq(a, b)", "f32[?, 3, 2, 1]", by_numpy(lambda a, b: LA.pinv(a) @ b))
case("lstsq_gradient", "a: f64[M, N], b: f64[M]", "grad(sum(sin(lstsq(a, b))), (a, b))", "f64[?, ?] f64[?]",
     torch_gradient(lambda a, b: (TLA.pinv(a) @ b).sin().sum(), 0, 1), *SHAPES, Run(a=RANK_2))
case("lstsq_second_derivative", "a: f64[M, N]", "let loss = sum(sin(lstsq(a, cos(a))));\n" + TWICE, "f64[?, ?] f64[?, ?]",
     twice(lambda a: (TLA.pinv(a) @ a.cos()).sin().sum()), *SHAPES[:2])

case("inv", "a: f64[N, N]", "inv(a)", "f64[?, ?]", or_nan(LA.inv), AUTO, Fails(a=RANK_2), Run(a=[[NAN, 1], [2, 3]]), a=well_conditioned)
case("inv_gradient", "a: f32[B, 3, 3]", "let y = inv(a);\n(y, grad(sum(sin(y)), a))", "f32[?, 3, 3] f32[?, 3, 3]",
     by_torch(lambda a: (TLA.inv(a), torch.autograd.grad(TLA.inv(a.requires_grad_()).sin().sum(), a))), a=well_conditioned)

case("det", "a: f64[N, N]", "let (sign, logarithm) = slogdet(a);\n(det(a), sign, logarithm)", "f64[] f64[] f64[]",
     or_nan(lambda a: (LA.det(a), *LA.slogdet(a))), AUTO, Run(N=1), Run(N=11), Run(a=RANK_1), Run(a=RANK_2), Run(a=WITH_NAN), Run(a=[[0, NAN], [0, 1]]),
     Run(a=np.eye(4)[[1, 2, 3, 0]]), Run(a=np.diag([1e300, -1e300, 1e-300, 1e-299])), Run(a=1e200 * np.eye(3)), Run(a=-1e-200 * np.eye(3)))
case("det_batched", "a: f32[B, 2, 4, 4]", "(det(a), slogdet(a).1)", "f32[?, 2] f32[?, 2]", by_numpy(lambda a: (LA.det(a), LA.slogdet(a)[1])))
case("det_written_out", "a: f32[B, 3, 3]", "(det(a), det(a[.., ..2, ..2]), det(a[.., ..1, ..1]))", "f32[?] f32[?] f32[?]",
     by_numpy(lambda a: [LA.det(a[:, :n, :n]) for n in (3, 2, 1)]), AUTO, Run(a=[RANK_1, RANK_2, np.eye(3)[::-1], np.zeros((3, 3)), np.diag([1e30, 1e30, 1e-30])]), Run(a=[WITH_NAN]))
case("det_far_from_the_origin", "a: f64[3, 3]", "det(a)", "f64[]", by_numpy(LA.det), Run(a=[[2**30 + 1, 2**30, 1], [2**30 + 1, 2**30 + 3, 1], [2**30 + 1, 2**30 + 1, 0.5]]), Run(a=[[0.1, 0.7, 0.3], [0.9, 0.2, 0.6], [0.1, 0.7, 0.3]]))
SINGULAR = Run(a=RANK_1), Run(a=RANK_2), Run(a=np.eye(3, k=1)), Run(a=np.arange(9).reshape(3, 3) / 10), Run(a=np.zeros((3, 3)))
case("det_gradient", "a: f64[N, N]", "grad(det(a), a)", "f64[?, ?]", or_nan(cofactors), AUTO, *SINGULAR, Run(a=[[0]]), Run(a=WITH_NAN))
case("det_gradient_written_out", "a: f64[3, 3]", "grad(det(a), a)", "f64[3, 3]", by_numpy(cofactors), AUTO, *SINGULAR)
case("det_second_derivative", "a: f64[B, N, N]", "let loss = sum(sin(det(a)) + slogdet(a).1);\n" + TWICE, "f64[?, ?, ?] f64[?, ?, ?]",
     twice(lambda a: (TLA.det(a).sin() + TLA.slogdet(a)[1]).sum()), Run(B=2, N=2), Run(B=1, N=4), Refused(a=[RANK_2]))

case("solve_triangular", "a: f64[N, N], b: f64[N, 2]", "(solve_triangular(a, b), solve_triangular(a, b[.., 0], lower = true))", "f64[?, 2] f64[?]",
     by_numpy(lambda a, b: [scipy.linalg.solve_triangular(a, x, lower=low, check_finite=False) for x, low in ((b, False), (b[:, 0], True))]),
     AUTO, Run(a=WITH_NAN), Fails(a=[[1, 2], [3, 0]]), a=well_conditioned)
case("solve_triangular_gradient", "a: f32[B, 3, 3], b: f32[3, 2]",
     "let x = solve_triangular(a, solve_triangular(a, b, true, unit_diagonal = true));\nlet (da, db) = grad(sum(sin(x)), (a, b));\n(x, da, db)", "f32[?, 3, 2] f32[?, 3, 3] f32[3, 2]",
     by_torch(lambda a, b: (lambda x: (x, torch.autograd.grad(x.sin().sum(), (a, b))))(
         TLA.solve_triangular(a.requires_grad_(), TLA.solve_triangular(a, b.requires_grad_(), upper=False, unitriangular=True), upper=True))), a=well_conditioned)

reject("qr_of_a_vector", "a: f32[«17¦17, 2»]", "qr(a)", "at least 2 axes")
reject("svd_of_integers", "a: «i32¦f32»[3, 2]", "svd(a)", "i32")
reject("eigh_not_square", "a: f32[17, «19¦17»]", "eigh(a)", "17", "19")
reject("inv_not_square", "a: f32[B, 17, «19¦17»]", "inv(a)", "17", "19")
reject("det_not_square", "a: f64[M, «N¦M»]", "det(a)", "M", "N")
reject("slogdet_of_a_number", "a: f64[«¦1, 1»]", "slogdet(a)", "at least 2 axes")
reject("lstsq_rows_differ", "a: f32[17, 3], b: f32[«19¦17»]", "lstsq(a, b)", "17", "19")
reject("lstsq_negative_rcond", "a: f32[4, 3], b: f32[4]", "lstsq(a, b, rcond = «-1.0¦0.1»)", "at least 0")
reject("solve_triangular_batch_of_vectors", "a: f32[17, 3, 3], b: f32[17, 3]", "solve_triangular(a, «b¦expand_dims(b, -1)»)", "expand_dims(b, -1)")
