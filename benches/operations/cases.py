"""Every operation, as Shapewise, NumPy and PyTorch spell it. Its arguments are the names it uses."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .arguments import ARGUMENTS, LAYOUTS

# These leave nothing to do at run time.
UNTIMED = {"dtype", "get_shape", "show_shape", "is_some", "Some", "checkpoint"}
# These are left out of the worst ratios: the peers call libraries that are devoted to them.
EXEMPT = {"sort", "argsort", "solve", "cholesky"}
ALIKE = "alike"


@dataclass(frozen=True)
class Case:
    operation: str
    variant: str
    dtype: str
    shapewise: str
    peers: dict[str, str]
    expected: str | None  # in NumPy, where the peers' own results come in another order
    layouts: tuple[str, ...]  # of the first argument

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.operation, self.variant, self.dtype]))

    @property
    def words(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"\w+(?!\w| =[^=])", self.shapewise)))

    @property
    def arguments(self) -> list[str]:
        return [word for word in self.words if word in ARGUMENTS]


CASES: list[Case] = []


def add(
    shapewise: str,
    numpy: str | None = ALIKE,
    torch: str | None = ALIKE,
    *,
    name: str | None = None,
    types: str = "f32",
    expected: str | None = None,
    strided: bool = True,
) -> None:
    """`@` stands for each axis in turn. Only the first of `types` is timed on strided input."""
    operation, _, variant = (name or shapewise.partition("(")[0]).partition(" ")
    texts = {"numpy": ("np.", numpy), "torch": ("torch.", torch)}
    peers = {peer: module + shapewise if t == ALIKE else t for peer, (module, t) in texts.items() if t}
    for axis in "012" if "@" in shapewise else [""]:
        spelled = {peer: text.replace("@", axis) for peer, text in peers.items()}
        label = f"{variant} axis={axis}".strip() if axis else variant
        for index, dtype in enumerate(types.split()):
            layouts = LAYOUTS if strided and index == 0 else LAYOUTS[:1]
            ours = shapewise.replace("@", axis)
            CASES.append(Case(operation, label, dtype, ours, spelled, expected, layouts))


def create(shapewise: str, numpy: str | None, torch: str | None, name: str | None = None) -> None:
    """For operations that read only the shape of their argument."""
    add(shapewise, numpy, torch, name=name, strided=False)


FLOATS, NUMBERS = "f32 f64", "f32 f64 i32 i64"

create("shape(x)", "np.array(x.shape)", "torch.tensor(x.shape)")
create("rank(x)", "np.int64(x.ndim)", "torch.tensor(x.ndim)")
create("size(x)", "np.int64(x.size)", "torch.tensor(x.numel())")
create("len(x)", "np.int64(len(x))", "torch.tensor(len(x))")
add("set_shape(x, shape(x))", "x", "x")
add('{ require(p > 0.0, "signs"); true }', "(p > 0).all()", "(p > 0).all()", name="require")
add("stop_gradient(x)", "x", "x.detach()")
add("grad(sum(tanh(x) * y), x)", None, "torch.func.grad(lambda x: (x.tanh() * y).sum())(x)")
add("jvp(tanh(x) * y, x, p)", None, "torch.func.jvp(lambda x: x.tanh() * y, (x,), (p,))[1]")
add(
    "jacobian(tanh(matmul(points, normal)), normal)",
    None,
    "torch.func.jacfwd(lambda normal: points.mv(normal).tanh())(normal)",
)
add(
    "hessian(sum(tanh(matmul(points, normal))), normal)",
    None,
    "torch.func.hessian(lambda normal: points.mv(normal).tanh().sum())(normal)",
)

# `zeros` is written out, where the peers' own would only reserve pages.
create("zeros(shape(x))", "np.full(x.shape, 0, np.float32)", "torch.zeros(x.shape)")
create("ones(shape(x))", "np.ones(x.shape, np.float32)", "torch.ones(x.shape)")
create("fill(shape(x), 2.5)", "np.full(x.shape, 2.5, np.float32)", "torch.full(x.shape, 2.5)")
create("zeros_like(x)", ALIKE, ALIKE)
create("ones_like(x)", ALIKE, ALIKE)
create("range(size(x))", "np.arange(x.size)", "torch.arange(x.numel())", "range integers")
create(
    "range(0.0, size(x) as f32)",
    "np.arange(x.size, dtype=np.float32)",
    "torch.arange(float(x.numel()))",
    "range floats",
)
create("linspace(0.0, 1.0, size(x))", "np.linspace(0, 1, x.size, dtype='f')", "torch.linspace(0, 1, N)")
create("eye(sqrt(size(x) as f64) as i64)", "np.eye(SIDE, dtype='f')", "torch.eye(SIDE)")
add(
    "one_hot(labels, size(bias))",
    "np.eye(C, dtype='f')[labels]",
    "torch.zeros(A, B, C).scatter_(2, labels[..., None], 1)",
)

create("random_uniform(rng, shape(x))", "rng.random(x.shape, 'f')", "torch.rand(x.shape)")
create(
    "random_uniform(rng, shape(x), 0, 1000, dtype = i64)",
    "rng.integers(0, 1000, x.shape)",
    "torch.randint(0, 1000, x.shape)",
    "random_uniform integers",
)
create("random_normal(rng, shape(x))", "rng.standard_normal(x.shape, 'f')", "torch.randn(x.shape)")
create("random_gamma(rng, shape(x), 2.0)", "rng.standard_gamma(2, x.shape, 'f')", None)
create("permutation(rng, size(x))", "rng.permutation(N)", "torch.randperm(N)")
add("categorical(rng, x)", None, "torch.multinomial(x.softmax(-1).view(-1, C), 1).view(A, B)")
add("dropout(rng, x, 0.25)", "x * (rng.random(x.shape, 'f') >= 0.25) / 0.75", "F.dropout(x, 0.25)")

for function in "abs sign square".split():
    add(f"{function}(x)", types="f32 i32")
for function in "exp expm1 sin cos tan atan sinh cosh tanh asinh".split():
    add(f"{function}(x)", types=FLOATS)
for function in "sqrt log log1p log2 log10".split():
    add(f"{function}(p)", types=FLOATS)
for function in "asin acos atanh".split():
    add(f"{function}(unit)", types=FLOATS)
add("acosh(large)", types=FLOATS)
for function in "floor ceil round".split():
    add(f"{function}(x)")
add("rsqrt(p)", "1 / np.sqrt(p)")
for text in "erf(x)", "erfc(x)", "lgamma(large)", "digamma(large)":
    add(text, None, types=FLOATS)
add("is_nan(x)", "np.isnan(x)", "x.isnan()")
add("is_finite(x)", "np.isfinite(x)", "x.isfinite()")
add("pow(p, q)", types=NUMBERS)
add("minimum(x, y)")
add("maximum(x, y)", types="f32 i32")
add("atan2(x, y)", types=FLOATS)
add("hypot(x, y)", types=FLOATS)
add("floor_div(x, p)", "np.floor(x / p)", "(x / p).floor_()")
add("floor_div(x, p)", "x // p", "x // p", types="i32 i64", strided=False)
add("floor_mod(x, p)", "x % p", "x % p", types=NUMBERS)
add("clip(x, -1, 1)")
add("select(m, x, y)", "np.where(m, x, y)", "torch.where(m, x, y)")
for text, types in [("x + y", NUMBERS + " u8"), ("x - y", "f32"), ("x * y", NUMBERS), ("x / p", FLOATS)]:
    add(text, text, text, name=text.split()[1], types=types)
for text in "x < y", "x == y", "m & m2", "m | m2", "m ^ m2":
    add(text, text, text, name=text.split()[1])
add("x + bias", "x + bias", "x + bias", name="+ broadcast")
add("x / p", None, "x.div(p, rounding_mode='trunc')", name="/", types="i32 i64", strided=False)
add("x % p", "np.fmod(x, p)", "x.fmod(p)", name="%", types=NUMBERS)
add("-x", "-x", "-x", name="- unary")
add("!m", "~m", "~m", name="!")
for ours, theirs in [("f64", "float64"), ("f16", "float16"), ("i32", "int32"), ("u8", "uint8")]:
    add(f"p as {ours}", f"p.astype('{theirs}', 'C')", f"p.to(torch.{theirs})", name=f"as {ours}")
add("x as f32", "x.astype('f')", "x.float()", name="as f32", types="u8 i64 f16", strided=False)
add("x[.., 1.., 1..]", "x[:, 1:, 1:]", "x[:, 1:, 1:]", name="[..]")

for function in "sum mean".split():
    add(f"{function}(x, axis = @)")
    add(f"{function}(x)", types=FLOATS)
add("sum(x)", "x.sum(dtype=x.dtype)", "x.sum(dtype=x.dtype)", types="i32 i64", strided=False)
add("prod(p, axis = @)", types="f64")
for function in "max min".split():
    add(f"{function}(x, axis = @)", torch=f"x.a{function}(@)")
    add(f"{function}(x)", types="f32 i32")
    add(f"arg{function}(x, @)")
add("argmax(v, 0)", name="argmax vector")
add("any(few, @)")
add("all(most, @)")
for function in "var std".split():
    add(f"{function}(x, @)", torch=f"x.{function}(@, correction=0)")
    add(f"{function}(x, 2, ddof = 1)", torch=f"x.{function}(2)", name=f"{function} ddof")
for function in "nansum nanmean".split():
    add(f"{function}(holes, @)")
    add(f"{function}(holes)", types=FLOATS)
add("logsumexp(x, @)", None)
add("cumsum(x, @)")
add("cumsum(v, 0)", name="cumsum vector", types="f64 i64")
add("cumprod(p, @)")
add("cumprod(ratios, 0)", name="cumprod vector", types="f64")
add("quantile(x, 0.3, @)")
add("quantile(v, 0.5)", name="quantile vector", types=FLOATS)
add("quantile(v, [0.05, 0.25, 0.5, 0.75, 0.95])", torch=None, name="quantile several", types="f64")
add("histogram(v, 10).0", "np.histogram(v, 10)[0]", "v.histc(10).long()", types="f64 f32")
add(
    "histogram(v, 256, (-4, 4)).0",
    "np.histogram(v, 256, (-4, 4))[0]",
    "v.histc(256, -4, 4).long()",
    name="histogram range",
)
add(
    "histogram(v, knots).0",
    "np.histogram(v, knots)[0]",
    "v.histogram(knots)[0].long()",
    name="histogram edges",
)
add(
    "histogram(v, 64, (-4, 4), weights = grid).0",
    "np.histogram(v, 64, (-4, 4), weights=grid)[0]",
    "v.histogram(64, range=(-4, 4), weight=grid)[0]",
    name="histogram weights",
    types="f64",
)

add("matmul(x, w)", types=FLOATS)
add("matmul(rows, bias)", name="matmul vector")
add('einsum("abc,adc->abd", x, y)', "np.matmul(x, y.swapaxes(1, 2))")
add("solve(square_, x)", "np.linalg.solve(square_, x)", "torch.linalg.solve(square_, x)", strided=False)
add("cholesky(square_)", "np.linalg.cholesky(square_)", "torch.linalg.cholesky(square_)", strided=False)


def linalg(shapewise: str, variant: str, peers: str | None = None, types: str = FLOATS) -> None:
    name, text = f"{shapewise.partition('(')[0]} {variant}", peers or shapewise
    add(shapewise, f"np.linalg.{text}", f"torch.linalg.{text}", name=name, types=types, strided=False)


for matrices in "x", "rows", "tiny", "matrix":
    linalg(f"qr({matrices})", matrices)
    linalg(f"svd({matrices})", matrices, f"svd({matrices}, full_matrices=False)")
for matrices in "square_", "tiny", "definite":
    linalg(f"eigh({matrices})", matrices)
    linalg(f"inv({matrices})", matrices, types="f64" if matrices == "tiny" else FLOATS)
    linalg(f"slogdet({matrices})", matrices)
linalg("det(tiny)", "tiny")
linalg("det(square_ / len(square_[0]) as f64)", "square_", "det(square_ / B)", types="f64")
for system, variant in ("rows, targets", "rows"), ("definite, matrix", "definite"):
    linalg(f"lstsq({system})", variant, f"lstsq({system})[0]")
for a, b in ("square_", "x"), ("definite", "matrix"):
    theirs = f"torch.linalg.solve_triangular({a}, {b}, upper=True)"
    add(
        f"solve_triangular({a}, {b})", None, theirs, name=f"solve_triangular {a}", types=FLOATS, strided=False
    )


def fourier(function: str, signal: str, types: str = FLOATS) -> None:
    """The peers' complex numbers are views of the same memory."""
    numpy, torch = signal, signal
    if function != "rfft":
        numpy, torch = f"as_complex({signal})", f"torch.view_as_complex({signal})"
    numpy, torch = f"np.fft.{function}({numpy})", f"torch.fft.{function}({torch})"
    if function != "irfft":
        numpy, torch = f"as_pairs({numpy})", f"torch.view_as_real({torch})"
    add(
        f"{function}({signal})", numpy, torch, name=f"{function} {signal}", types=types, strided=signal == "x"
    )


for function in "fft", "ifft", "irfft":
    fourier(function, "pairs")
    fourier(function, "long_pairs", types="f32")
fourier("rfft", "x")
fourier("rfft", "v")
for width, hop in (16, 4), (100, 25):
    add(
        f"stft(v, {width}, {hop})",
        f"spectrogram(v, {width}, {hop})",
        f"torch.view_as_real(torch.stft(v, {width}, {hop}, window=torch.hann_window({width}), "
        "center=False, return_complex=True).mT)",
        name=f"stft {width}",
    )

add("reshape(x, [-1])")
add("transpose(x)", torch="x.permute(2, 1, 0)", types="f32 f64 u8")
for pair in "0, 1", "1, 2":
    text = f"x.swapaxes({pair})"
    add(f"swap_axes(x, {pair})", text, text, name=f"swap_axes {pair.replace(' ', '')}")
add("expand_dims(x, 1)", torch="x.unsqueeze(1)")
add("squeeze(expand_dims(x, 1), 1)", "x[:, None].squeeze(1)", "x[:, None].squeeze(1)")
create("broadcast_to(bias, shape(x))", "np.broadcast_to(bias, x.shape)", "bias.expand(x.shape)")
for axis in range(3):
    multiples = [1 + (other == axis) for other in range(3)]
    add(f"tile(x, {multiples})", name=f"tile axis={axis}")
add("pad(x, [[1, 1], [1, 1], [1, 1]])", torch="F.pad(x, [1] * 6)")
for mode, theirs in ("reflect", "reflect"), ("edge", "replicate"):
    text = f'pad(x, [[0, 0], [2, 2], [2, 2]], mode = "{mode}")'
    add(text, torch=f"F.pad(x, [2] * 4, '{theirs}')", name=f"pad {mode}")
add(
    'rearrange(x, "a b (h d) -> a h b d", h = 5)',
    "x.reshape(A, B, 5, -1).swapaxes(1, 2)",
    "x.reshape(A, B, 5, -1).swapaxes(1, 2)",
)
add("roll(x, 3, @)")
add("roll(x, 3)")
add("roll(x, [1, 2], [1, 2])", name="roll two axes")
add("diag(x)", "x.diagonal(0, 1, 2)", "x.diagonal(0, 1, 2)")
add("diag(side)", name="diag vector")
add("trace(x)", "x.trace(0, 1, 2)", "x.diagonal(0, 1, 2).sum(1)")
add(
    "cross(set_shape(points, [?, 3]), set_shape(normals, [?, 3]))",
    "np.cross(points, normals)",
    "torch.linalg.cross(points, normals)",
    types=FLOATS,
)
add("reverse(x, @)", "np.flip(x, @)", "x.flip(@)")
add("tril(x)")
add("triu(x)")
add("decode_raw(raw, i32)", "raw.view('i4')", "raw.view(torch.int32)", strided=False)
add("concat([x, y], @)")
add("stack([x, y], @)")
add("stack([x, y], -1)", name="stack last")
add("unstack(reshape(x, [-1, 2]), 1)", "np.unstack(x.reshape(-1, 2), axis=1)", "x.reshape(-1, 2).unbind(1)")
add("split(x, [2, -1], @)", "np.split(x, [2], @)", "x.tensor_split([2], @)")

add("gather(x, ids@, @)", "x.take(ids@, @)", "x.index_select(@, ids@)")
add("gather(v, keys)", "v.take(keys)", "v.index_select(0, keys)", name="gather vector")
add("embedding_lookup(rows, row_ids)", "rows.take(row_ids, 0)", "F.embedding(row_ids, rows)")
add("gather_nd(x, set_shape(triples, [?, 3]))", "x[tuple(triples.T)]", "x[tuple(triples.T)]")
add("take_along_axis(x, along@, @)", torch="x.gather(@, along@)")
add("scatter(rows, row_ids, rows)", "overwrite(rows, row_ids, rows)", None)
add("scatter(v, order, v)", "overwrite(v, order, v)", "v.scatter(0, order, v)", name="scatter vector")
add("scatter_add(rows, row_ids, rows)", None, "rows.index_add(0, row_ids, rows)")
add(
    "unsorted_segment_sum(v, keys, size(v) / 10)",
    "np.bincount(keys, v, N // 10).astype('f')",
    "torch.zeros(N // 10).scatter_add_(0, keys, v)",
)
add("sort(x, @)", torch="x.sort(@)[0]", strided=False)
add("sort(v)", torch=None, name="sort vector", strided=False)
add("argsort(x, @)", "x.argsort(@, 'stable')", "x.argsort(dim=@, stable=True)", strided=False)
add("top_k(x, 3)", None, "x.topk(3)")
add("diff(x, 1, @)")
add("diff(v, 2)", name="diff second", types="f64")
add("searchsorted(knots, v)", types=FLOATS)
add("searchsorted(grid, v)", name="searchsorted long", strided=False)
add("searchsorted(knots, grid)", name="searchsorted in order", strided=False)
add("interp(v, knots, bias)", torch=None, types="f64")
add("interp(grid, knots, bias)", torch=None, name="interp in order", types="f64", strided=False)

FIRST_SEEN = "first_seen(keys)"
add("unique(keys)", None, "keys.unique(False, True)", expected=f"{FIRST_SEEN}[:2]", strided=False)
add("unique_with_counts(keys)", None, "keys.unique(False, True, True)", expected=FIRST_SEEN, strided=False)
add(
    "dynamic_partition(rows, part_ids, 3)",
    "[rows.compress(part_ids == part, 0) for part in range(3)]",
    "[rows[part_ids == part] for part in range(3)]",
)
add("dynamic_stitch([row_ids], [rows])", "stitch(row_ids, rows)", None)
add("boolean_mask(x, mask@, @)", "x.compress(mask@, @)", "x.index_select(@, mask@.nonzero()[:, 0])")
add("boolean_mask(x, m)", "x.compress(m.ravel())", "x.masked_select(m)")
add("nonzero(m)", "np.argwhere(m)")
add("nonzero(reshape(m, [-1]))", "np.flatnonzero(m)[:, None]", "m.ravel().nonzero()", name="nonzero vector")
add("repeat(x, counts@, @)", torch="x.repeat_interleave(counts@, @)")
add("repeat(v, 2)", torch="v.repeat_interleave(2)", name="repeat vector")
add("bincount(keys)")
add("non_max_suppression(boxes, scores, 10)", "suppress(boxes, scores, 10)", None, strided=False)

add("relu(x)", "np.maximum(x, 0)")
for function in "sigmoid silu softplus leaky_relu gelu".split():
    add(f"{function}(x)", None, f"F.{function}(x)")
add("gelu(x, true)", None, "F.gelu(x, approximate='tanh')", name="gelu approximate")
add("softmax(x, @)", None)
add("log_softmax(x, @)", None)
add("layer_norm(x, gain, bias)", None, "F.layer_norm(x, [C], gain, bias)")
add("rms_norm(x, gain)", None, "F.rms_norm(x, [C], gain, 1e-5)")
add("batch_norm(x, centre, spread, spread, centre)", None, "F.batch_norm(x, centre, spread, spread, centre)")
add("group_norm(x, 5, spread, centre)", None, "F.group_norm(x, 5, spread, centre)")
add(
    "rotary(pairs, expand_dims(x, -1))",
    None,
    "torch.view_as_real(torch.view_as_complex(pairs.contiguous()) * torch.polar(torch.ones(()), x))",
)
add("rotary_angles(labels, 64)", None, "labels[..., None] * 1e4 ** (torch.arange(32) / -32)")
add("linear(x, w, bias)", None, "F.linear(x, w, bias)")
add("attention(x, y, p)", None, "F.scaled_dot_product_attention(x[None], y[None], p[None])[0]")
add(
    "cross_entropy(x, labels)",
    None,
    "F.cross_entropy(x.reshape(-1, C), labels.view(-1), reduction='none').view(A, B)",
)
add(
    'cross_entropy(x, labels, label_smoothing = 0.1, ignore_index = 0, reduction = "mean")',
    None,
    "F.cross_entropy(x.reshape(-1, C), labels.view(-1), label_smoothing=0.1, ignore_index=0)",
    name="cross_entropy smoothed",
)
add(
    "cross_entropy(x, p)",
    None,
    "F.cross_entropy(x.reshape(-1, C), p.view(-1, C), reduction='none').view(A, B)",
    name="cross_entropy soft",
)
add("binary_cross_entropy(x, m)", None, "F.binary_cross_entropy_with_logits(x, m.float(), reduction='none')")

add(
    "conv_transpose2d(image, spreaders2, stride = 2, padding = 1)",
    None,
    "F.conv_transpose2d(image, spreaders2, stride=2, padding=1)",
)
add("conv_transpose1d(x, spreaders1, stride = 2)", None)
add("conv2d(image, filters2, padding = 1)", None, "F.conv2d(image, filters2, padding=1)")
add("conv1d(x, filters1)", None)
for function in "max_pool2d", "avg_pool2d":
    for options in "2", "3, 2, 1", "5, 1, 2":
        text = f"{function}(image, {options})"
        add(text, None, f"F.{text}", name=f"{function} {options.replace(' ', '')}")
for method, mode in ("bilinear", "bilinear"), ("nearest", "nearest-exact"):
    for label, scale in ("down", "/ 2"), ("up", "+ 64"):
        add(
            f"resize(image, [shape(image)[2] {scale}, shape(image)[3] {scale}], method = {method})",
            None,
            f"F.interpolate(image, [int(B {scale}), int(C {scale})], mode='{mode}')",
            name=f"resize {method} {label}",
        )
