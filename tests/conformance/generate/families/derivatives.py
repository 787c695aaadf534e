"""`jacobian`, `jvp` and `hessian`."""

from torch.autograd import functional

from harness import *

SIZES = Run(M=2, N=5), Run(M=5, N=2), Run(M=1, N=1)
WITH_NAN = Run(w=[[1, 2], [3, 4]], x=[NAN, 1])


def layer(w):
    return lambda x: torch.tanh(w @ x)


def jacobian(w, x):
    return functional.jacobian(layer(w), x) if w.numel() else w


case("jacobian", "w: f64[M, N], x: f64[N]", "jacobian(tanh(matmul(w, x)), x)", "f64[?, ?]", by_torch(jacobian),
     *SIZES, WITH_NAN, Run(M=0, N=3), Run(M=3, N=0))
case("jacobian_of_matrices", "a: f32[2, 3]", "jacobian(matmul(a, transpose(a)), a)", "f32[2, 2, 2, 3]",
     by_torch(lambda a: functional.jacobian(lambda a: a @ a.T, a)))
case("jacobian_of_low_rank", "x: f64[3]", "jacobian(stack([x[0] * x[1], 2 * x[0] * x[1]]), x)", "f64[2, 3]",
     by_torch(lambda x: functional.jacobian(lambda x: torch.stack([x[0] * x[1], 2 * x[0] * x[1]]), x)))
case("jvp", "w: f64[M, N], x: f64[N], v: f64[N]", "jvp(tanh(matmul(w, x)), x, v)", "f64[?]",
     by_torch(lambda w, x, v: torch.func.jvp(layer(w), (x,), (v,))[1]), *SIZES, Run(M=0, N=3), Run(M=3, N=0))
case("jvp_of_softmax", "x: f32[B, 4], v: f32[B, 4]", "jvp(softmax(x), x, v)", "f32[?, 4]",
     by_torch(lambda x, v: torch.func.jvp(lambda x: x.softmax(-1), (x,), (v,))[1]))
case("hessian", "w: f64[M, N], x: f64[N]", "hessian(sum(tanh(matmul(w, x))), x)", "f64[?, ?]",
     by_torch(lambda w, x: functional.hessian(lambda x: layer(w)(x).sum(), x)), *SIZES, WITH_NAN, Run(M=0, N=3))
