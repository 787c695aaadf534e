"""`linear`, and weights that are stored narrow."""
from gguf import GGMLQuantizationType, quants

from harness import *


def stored(w, kind):
    kind = GGMLQuantizationType[kind]
    return torch.tensor(quants.dequantize(quants.quantize(w.detach().numpy(), kind), kind))

def in_8_bits(x):
    """Activations keep their scales in `f32`. The gradient passes straight through."""
    blocks = x.detach().unflatten(-1, (-1, 32))
    scale = blocks.abs().amax(-1, keepdim=True) / 127
    return x + (((blocks / scale).round() * scale).flatten(-2) - x.detach())

def untied(rng, shape, sizes):
    return np.round(rng.uniform(-1, 1, shape), 5)

differentiated("linear", "x: f32[2, T, I], w: f32[O, I], b: f32[O]", "linear(x, w, b)", "x, w, b", "f32[2, ?, ?]", F.linear, NONEMPTY, Run(I=0), Run(T=0))
case("linear_vector_f64", "x: f64[?i], w: f64[3, ?i]", "linear(x, w)", "f64[3]", by_torch(F.linear), AUTO, Fails(x=Shaped(2), w=Shaped(3, 4)))
case("linear_f16", "x: f32[T, I], w: f32[O, I]", "linear(x, w as f16)", "f32[?, ?]", by_torch(lambda x, w: F.linear(x, w.half().float())))
case("linear_bf16", "x: f32[T, I], w: f32[3, I]", "(linear(x, w as bf16), linear(x as bf16, w as bf16), linear(x, w as bf16, autocast = true))", "f32[?, 3] " * 3,
     by_torch(lambda x, w: [F.linear(x, w.bfloat16().float()) for x in (x, x.bfloat16().float(), x.bfloat16().float())]), AUTO, Run(T=1, I=32), Run(T=5, I=32))
for ours, theirs in ("q8", "Q8_0"), ("q4", "Q4_0"):
    case(f"{ours}_and_back", "w: f32[N, I]", f"w as {ours} as f32", "f32[?, ?]", by_torch(lambda w, kind=theirs: stored(w, kind)),
         Run(N=2, I=64), Run(w=[[0] * 32, [127, -127] + [i - 14.5 for i in range(30)]]), Fails(I=33))
    case(f"{ours}_gather", "w: f32[3, 32], i: i64[N]", f"gather(w as {ours}, i) as f32", "f32[?, 32]", by_torch(lambda w, i, kind=theirs: stored(w, kind)[i]), Run(i=[2, 0]), Run(N=0), Fails(i=[3]))
    differentiated(f"{ours}_linear", "x: f32[T, 32], w: f32[3, 32], b: f32[3]", f"linear(x, w as {ours}, b)", "x, b", "f32[?, 3]",
                   lambda x, w, b, kind=theirs: F.linear(in_8_bits(x), stored(w, kind), b), Run(T=1), Run(T=5), x=untied, w=uniform(-1, 1))
differentiated("conv2d_i8", "x: f32[1, C, 3, W], w: i8[2, C, 3, 3]", "conv2d(x, w as f32, padding = 1)", "x", "f32[1, 2, 3, ?]", lambda x, w: F.conv2d(x, w.float(), padding=1), NONEMPTY, x=uniform(-0.2, 0.2), w=ints(-3, 4))
