"""Special functions, statistics, diagonals, padding and `rearrange`, as NumPy, SciPy and einops have them."""
import einops
import jax
import jax.numpy as jnp
from scipy import special

from harness import *

jax.config.update("jax_enable_x64", True)


def by_jax(loss, *wrt):
    """The gradients of `loss` by the parameters at these positions."""
    return by_numpy(lambda *args: jax.grad(loss, wrt)(*map(jnp.asarray, args)))


def rising(rng, shape, sizes):
    return np.sort(uniform(-1.5, 1.5)(rng, shape, sizes))


# Element functions.
EDGES = [0, -0.0, 1, -1, 2, 8, 1000, 0.5, -2.5, 1e-20, 1e30, -1e30, 89.2, INF, NAN]
FUNCTIONS = {"log2": np.log2, "log10": np.log10, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "sinh": np.sinh, "cosh": np.cosh,
             "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh, "erfc": special.erfc, "lgamma": special.gammaln, "digamma": special.digamma}
case("functions", "x: f32[N]", f"stack([{', '.join(f'{name}(x)' for name in FUNCTIONS)}, hypot(x, reverse(x, 0))])", "f32[14, ?]",
     by_numpy(lambda x: np.stack([*(f(x) for f in FUNCTIONS.values()), np.hypot(x, x[::-1])])), AUTO, Run(x=EDGES))
case("function_gradients", "x: f64[N], y: f64[N]",
     "grad(sum(asin(x) + 2 * acos(x * x) + atanh(x) * atan(y) + sinh(x) * cosh(y) + asinh(y) * acosh(x + 2) + log2(x + 1) * log10(x + 3) + erfc(y) * hypot(x, y)), (x, y))", "f64[?] f64[?]",
     by_jax(lambda x, y: jnp.sum(jnp.arcsin(x) + 2 * jnp.arccos(x * x) + jnp.arctanh(x) * jnp.arctan(y) + jnp.sinh(x) * jnp.cosh(y) + jnp.arcsinh(y) * jnp.arccosh(x + 2)
                                 + jnp.log2(x + 1) * jnp.log10(x + 3) + jax.scipy.special.erfc(y) * jnp.hypot(x, y)), 0, 1), x=uniform(-0.99, 0.99))
case("lgamma_derivatives", "x: f64[N]", "let first = grad(sum(lgamma(x)), x);\nlet second = grad(sum(first), x);\n(first, second, grad(sum(second), x))", "f64[?] f64[?] f64[?]",
     by_numpy(lambda x: [special.polygamma(n, x) for n in range(3)]), Run(x=[1e-3, 0.5, 1, 1.46, 7.9, 8, 250, 1e9, -0.3, -1.25, -7.6, NAN]), Run(N=0))

# Reductions and running products.
HOLES = Run(x=[[1, NAN, 4], [NAN, NAN, NAN], [INF, 2, NAN]])
case("nan_and_ddof", "x: f32[N, M]", "(nansum(x), nanmean(x, 1, true), var(x, 0, ddof = 1), std(x, -1, ddof = 2))", "f32[] f32[?, 1] f32[?] f32[?]",
     by_numpy(lambda x: (np.nansum(x), np.nanmean(x, 1, keepdims=True), np.var(x, 0, ddof=1), np.std(x, -1, ddof=2))), AUTO, HOLES, Run(N=1, M=1))
case("cumprod", "x: f32[N, M], k: i8[K]", "(cumprod(x, 0), cumprod(x, -1), cumprod(x), cumprod(k))", "f32[?, ?] f32[?, ?] f32[?] i8[?]",
     by_numpy(lambda x, k: (np.cumprod(x, 0), np.cumprod(x, -1), np.cumprod(x), np.cumprod(k, dtype=k.dtype))),
     Run(N=3, M=19, k=[2, -8, 8, 0, 100]), Run(N=0, K=0), Run(x=[[0, INF, 1], [2, 3, NAN]], k=[1]), Refused(k=[100, 2, 0]), x=uniform(-1.5, 1.5))
case("cumprod_derivatives", "x: f64[N, M], w: f64[N, M]", "let g = grad(sum(cumprod(x, 1) * w), x);\n(g, grad(sum(g * g), x))", "f64[?, ?] f64[?, ?]",
     by_numpy(lambda x, w: ((g := jax.grad(lambda x: jnp.sum(jnp.cumprod(x, 1) * w)))(x), jax.grad(lambda x: jnp.sum(g(x) ** 2))(x))),
     Run(), Run(x=[[2, 0, 3, 5], [0, 2, 0, 3], [0, 0, 0, 0]]), Run(N=2, M=1), Run(N=2, M=0))

# Quantiles and histograms.
METHODS = ["lower", "higher", "nearest", "midpoint"]
case("quantile", "x: f32[N, 3, M]", "(quantile(x, 0.5), quantile(x, [0, 0.1, 1], [0, 2], true), quantile(x, 0.3, -1))", "f32[] f32[3, 1, 3, 1] f32[?, 3]",
     by_numpy(lambda x: (np.quantile(x, 0.5), np.quantile(x, [0, 0.1, 1], (0, 2), keepdims=True).astype("f"), np.quantile(x, 0.3, -1))),
     NONEMPTY, Run(N=2, M=50), Run(x=[[[1, NAN], [2, 2], [4, 3]]]), Refused(N=0))
case("quantile_methods", "x: f64[N], q: f64[K]", f"stack([{', '.join(f'quantile(x, q, method = {json.dumps(m)})' for m in METHODS)}])", "f64[4, ?]",
     by_numpy(lambda x, q: np.stack([np.quantile(x, q, method=m) for m in METHODS])),
     Run(N=5, q=[0, 0.125, 0.375, 0.5, 0.9, 1]), Run(N=101, q=[0.29, 0.57, 0.07]), Run(K=0), Fails(q=[1.5]), Fails(q=[NAN]))
case("histogram", "x: f32[N, 2]", "let (counts, edges) = histogram(x);\n(counts, edges, histogram(x, 4, (-1, 1), density = true).0, histogram(x, [-1, 0, 0, 1.5], axis = 0).0)", "i64[10] f32[11] f32[4] i64[2, 3]",
     by_numpy(lambda x: (*np.histogram(x), np.histogram(x, 4, (-1, 1), density=True)[0].astype("f"), np.stack([np.histogram(column, [-1, 0, 0, 1.5])[0] for column in x.T]))),
     AUTO, Run(N=70), Run(x=[[1, 1]]), Run(x=[[-1, 0], [1, 1.5], [0.5, -0.5]]), Fails(x=[[0, NAN]]), Fails(x=[[0, INF]]))
case("histogram_weights", "x: f64[N], w: f64[N], n: i64[], k: u8[K]",
     "let sums = histogram(x, n, (-1, 1), weights = w).0;\n(sums, grad(sum(sums * sums), w), histogram(k, 3).0, histogram(k, 3).1)", "f64[?] f64[?] i64[3] f64[4]",
     by_numpy(lambda x, w, n, k: (np.histogram(x, int(n), (-1, 1), weights=w)[0], jax.grad(lambda w: jnp.sum(jnp.histogram(x, int(n), (-1, 1), weights=w)[0] ** 2))(w), *np.histogram(k, 3))),
     Run(N=40, n=7, K=30), Run(x=[NAN, INF, -INF, 1, -1, 0], n=2), Run(N=0, n=1, K=0), Fails(n=0))

# Searching and interpolation.
case("searchsorted", "a: f32[B, N], v: f32[M]", 'let row = a[0];\n(searchsorted(row, a), searchsorted(a, v, side = "right"), searchsorted(a, 0.5), row.searchsorted(0.5, side = right))', "i64[?, ?] i64[?, ?] i64[?] i64[]",
     by_numpy(lambda a, v: (np.searchsorted(a[0], a), np.stack([np.searchsorted(r, v, "right") for r in a]), np.stack([np.searchsorted(r, 0.5) for r in a]), np.searchsorted(a[0], 0.5, "right"))),
     Run(N=9, M=20), Run(N=0), Run(M=0), Run(a=[[-INF, -0.0, 0, 0.5, 0.5, INF, NAN, NAN]], v=[0, 0.5, NAN, INF, -INF]), a=rising)
case("interp", "x: f64[M], xp: f64[N], fp: f64[2, N]", "(interp(x, xp, fp[0]), interp(x, xp, fp, left = -9, right = 9))", "f64[?] f64[2, ?]",
     by_numpy(lambda x, xp, fp: (np.interp(x, xp, fp[0]), np.stack([np.interp(x, xp, f, -9, 9) for f in fp]))),
     Run(M=30, N=7), Run(M=0), Run(x=[0, 1, 2], xp=[1]), Run(x=[0, 1, 1.5, 2, 3, NAN, INF, -INF], xp=[0, 0, 1, 1, 2, 2]),
     Run(x=[0, 0.5, 1, 1.5, 2, 2.5, 3, NAN], xp=[0, 1, 2, 3], fp=[[1, INF, INF, 2], [1, NAN, 2, 2]]), Fails(N=0), xp=rising)
case("interp_period", "x: f64[M], xp: f64[N], fp: f64[N]", "interp(x, xp, fp, period = 1.255)", "f64[?]", by_numpy(lambda x, xp, fp: np.interp(x, xp, fp, period=1.255)), Run(M=20, N=5), Run(N=1))
case("interp_and_quantile_gradients", "x: f64[M], xp: f64[N], fp: f64[N], q: f64[]", "grad(sum(square(interp(x, xp, fp))) + quantile(x, q), (x, xp, fp, q))", "f64[?] f64[?] f64[?] f64[]",
     by_jax(lambda x, xp, fp, q: jnp.sum(jnp.interp(x, xp, fp) ** 2) + jnp.quantile(x, q), 0, 1, 2, 3),
     Run(M=30, N=6, q=0.3), Run(x=[0, 1, 3, -1, 4], xp=[0, 1, 3], q=0.9), xp=rising)
case("diff", "x: f32[?n, M], m: bool[?k]", "(diff(x, 2, 0), diff(x), diff(x, prepend = 0, append = x), diff(m))", "f32[?, ?] f32[?, ?] f32[?, ?] bool[?]",
     by_numpy(lambda x, m: (np.diff(x, 2, 0), np.diff(x), np.diff(x, prepend=np.float32(0), append=x), np.diff(m))),
     AUTO, Run(n=1, k=0), Run(x=[[INF, INF, 1], [NAN, 0, 2]]), Refused(M=0))

# Diagonals and rearrangements.
case("diagonals", "x: f32[2, ?m, ?n], v: f32[?l], k: i64[]", "(diag(x), diag(x, k), diag(v, k), trace(x, k), trace(x, 0, 0, 2))", "f32[2, ?] f32[2, ?] f32[?, ?] f32[2] f32[?]",
     by_numpy(lambda x, v, k: (np.diagonal(x, 0, 1, 2), np.diagonal(x, k, 1, 2), np.diag(v, k), np.trace(x, k, 1, 2), np.trace(x, 0, 0, 2))),
     Run(m=3, n=5, k=1), Run(m=5, n=3, k=-3), Run(k=4), Run(m=0, l=0, k=0), Run(v=[NAN, INF], k=-1))
case("small_diagonals_and_cross", "x: f64[3, 4], a: f64[N, 3], b: f64[3]", "(diag(x, 2), diag(x, -5), diag(b, -1), trace(x), cross(a, b), cross(x, b, 0))", "f64[2] f64[0] f64[4, 4] f64[] f64[?, 3] f64[3, 4]",
     by_numpy(lambda x, a, b: (np.diag(x, 2), np.diag(x, -5), np.diag(b, -1), np.trace(x), np.cross(a, b), np.cross(x, b, axis=0))), AUTO, Run(b=[NAN, 0, 1]))
case("roll", "x: f32[N, 4], s: i64[]", "(roll(x, s, 0), roll(x, -5), roll(x, [1, s], [0, -1]))", "f32[?, 4] f32[?, 4] f32[?, 4]",
     by_numpy(lambda x, s: (np.roll(x, s, 0), np.roll(x, -5), np.roll(x, (1, s), (0, -1)))), AUTO, Run(s=0))
MODES = ["edge", "reflect", "symmetric", "wrap"]
case("pad_modes", "x: f32[N, M], w: i64[]", f"stack([{', '.join(f'pad(x, [[w, 0], [1, 2]], mode = {json.dumps(m)})' for m in MODES)}])", "f32[4, ?, ?]",
     by_numpy(lambda x, w: np.stack([np.pad(x, [[w, 0], [1, 2]], m) for m in MODES])),
     Run(N=3, M=4, w=8), Run(N=1, M=1, w=2), Run(N=0, w=0), Run(x=[[NAN, 1]], w=1), Fails(N=0, w=1))


def overwritten(x, ids, updates):
    x = x.copy()
    x[ids] = updates
    return x


case("scatter", "x: f32[N, 2], ids: i32[K, 2], u: f32[K, 2, 2]", "(scatter(x, ids, u), scatter(transpose(x), ids, 7, 1))", "f32[?, 2] f32[2, ?]",
     by_numpy(lambda x, ids, u: (overwritten(x, ids, u), overwritten(x, ids, 7).T)), Run(N=9), Run(ids=[[1, 1], [0, 1]]), Run(K=0), Fails(ids=[[0, 3]]), Refused(ids=[[0, -1]]), ids=ints(0, "N"))
PATTERNS = [("b t (h d) -> b h t d", {"h": 3}), ("b ... (x d) -> (... d) 1 (x b) ()", {"x": 2}), ("... c -> c ...", {"c": 6})]
case("rearrange", "x: f32[B, T, 6]", "(" + ", ".join(f'rearrange(x, "{p}", {", ".join(f"{k} = {v}" for k, v in s.items())})' for p, s in PATTERNS) + ")", "f32[?, 3, ?, 2] f32[?, 1, ?, 1] f32[6, ?, ?]",
     by_numpy(lambda x: [einops.rearrange(x, p, **s) for p, s in PATTERNS]))
case("rearrange_at_run_time", "x: i32[?a, ?b], n: i64[]", 'rearrange(x, "1 (rows größe) -> größe rows", rows = n)', "i32[?, ?]",
     by_numpy(lambda x, n: einops.rearrange(x, "1 (rows größe) -> größe rows", rows=int(n))), Run(a=1, b=12, n=4), Run(a=1, b=0, n=2), Fails(a=1, b=12, n=5), Fails(a=2, b=4, n=2), Fails(a=1, n=0))

reject("rearrange_indivisible", "x: f32[B, «770¦768»]", 'rearrange(x, "b (h d) -> h b d", h = 12)', "770", "12", '"b (h d) -> h b d"')
reject("rearrange_two_unknown", "x: f32[B, 768]", 'rearrange(x, "b (heads d) -> heads b d"«¦, heads = 12»)', "`heads` and `d`", "heads = ")
reject("rearrange_rank", "x: f32[B, «17, ¦»19]", 'rearrange(x, "b t -> t b")', "2 axes", "has 3", '"b t -> t b"')
reject("rearrange_dropped", "x: f32[B, 19]", 'rearrange(x, "b time -> b«¦ time»")', "`time` stands only on the left")
reject("rearrange_twice", "x: f32[19, 19]", 'rearrange(x, "«row¦col» row -> «¦col» row")', "`row` stands twice")
reject("rearrange_number", "x: f32[B, 18]", 'rearrange(x, "b («3¦n» d) -> b «3¦n» d"«¦, n = 3»)', "n = 3")
reject("rearrange_bracket", "x: f32[B, 18]", 'rearrange(x, "b d -> (b d«¦)»")', "without a `)`")
reject("rearrange_misspelt", "x: f32[B, 18]", 'rearrange(x, "b (heads d) -> b heads d", «head¦heads» = 3)', "`head`", "`heads`")
reject("rearrange_unnamed", "x: f32[B, 18]", 'rearrange(x, "b (h d) -> b h d", «¦h = »3)', "by name")
reject("cross_size", "a: f32[?, «17¦3»]", "cross(a, a)", "17", "3")
reject("interp_points", "x: f32[?], xp: f32[17], fp: f32[«19¦17»]", "interp(x, xp, fp)", "17", "19")
reject("quantile_percent", "x: f32[?]", "quantile(x, «95¦0.95»)", "at most 1", "95")
reject("searchsorted_side", "x: f32[?]", 'searchsorted(x, x, side = "«last¦right»")', '"left" or "right"')
reject("histogram_range", "x: f32[?]", "histogram(x, 5, («3¦0», 1))", "low end first")
reject("pad_mode_by_position", "x: f32[?]", 'pad(x, [[1, 1]], «¦mode = »"edge")', 'mode = "edge"')
reject("scatter_updates", "x: f32[5, 17], ids: i64[2], u: f32[2, «19¦17»]", "scatter(x, ids, u)", "17", "19")
reject("diag_scalar", "x: f32[«¦3»]", "diag(x)", "at least 1 axis")
reject("ddof_by_position", "x: f32[?]", "var(x, 0, false, «¦ddof = »1)", "`ddof` by name")
