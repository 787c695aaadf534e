"""Writes the small models of `onnx/tests/models`, with what ONNX Runtime computes for each."""

from __future__ import annotations

import numpy as np
import onnx
from safetensors.numpy import save_file

from .published import Inputs, reference
from .runner import ROOT

RANDOM = np.random.default_rng(1)
HEADER = '<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1, "own" : 1]>\n'
Weights = dict[str, np.ndarray]


def noise(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32) / 2


def codes(dtype: type, *shape: int) -> np.ndarray:
    return RANDOM.integers(0, 256, shape).astype(dtype)


def encoder() -> tuple[str, Weights, list[Inputs]]:
    """Three layers of a transformer, spelt out as PyTorch's exporter does."""
    layer = """
        mean@ = ReduceMean(IN, last)
        centred@ = Sub(IN, mean@)
        squares@ = Pow(centred@, two)
        variance@ = ReduceMean(squares@, last)
        padded@ = Add(variance@, eps)
        spread@ = Sqrt(padded@)
        standard@ = Div(centred@, spread@)
        scaled@ = Mul(standard@, blocks_@_norm_weight)
        normal@ = Add(scaled@, blocks_@_norm_bias)
        shape@ = Shape(normal@)
        batch@ = Gather(shape@, zero)
        batches@ = Unsqueeze(batch@, first)
        tokens@ = Slice(shape@, second, third)
        heads@ = Concat<axis = 0>(batches@, tokens@, head_sizes)
        mixed@ = MatMul(normal@, blocks_@_query_weight)
        queries@ = Reshape(mixed@, heads@)
        keys@ = Reshape(normal@, heads@)
        q@ = Transpose<perm = [0, 2, 1, 3]>(queries@)
        k@ = Transpose<perm = [0, 2, 3, 1]>(keys@)
        v@ = Transpose<perm = [0, 2, 1, 3]>(keys@)
        products@ = MatMul(q@, k@)
        scores@ = Div(products@, two)
        masked@ = Add(scores@, bias)
        chances@ = Softmax(masked@)
        attended@ = MatMul(chances@, v@)
        by_token@ = Transpose<perm = [0, 2, 1, 3]>(attended@)
        merged@ = Reshape(by_token@, shape@)
        narrowed@ = Div(merged@, root_two)
        curve@ = Erf(narrowed@)
        gate@ = Add(curve@, one)
        gated@ = Mul(merged@, gate@)
        active@ = Mul(gated@, half)
        x@ = Add(IN, active@)
    """
    layers = "".join(
        layer.replace("@", str(at)).replace("IN", f"x{at - 1}" if at else "x") for at in range(3)
    )
    text = f"""g (int64[batch, tokens] ids, float[batch, 1, 1, tokens] bias) => (float[a, b, 8] x2)
    <float one = {{1}}, float two = {{2}}, float half = {{0.5}}, float root_two = {{1.4142135}},
     float eps = {{0.00001}}, int64 zero = {{0}}, int64[1] first = {{0}}, int64[1] second = {{1}},
     int64[1] third = {{2}}, int64[1] last = {{-1}}, int64[2] head_sizes = {{2, 4}}>
    {{ x = Gather(words, ids) {layers} }}"""
    weights = {"words": noise(10, 8)}
    for at in range(3):
        parts = {"norm_weight": noise(8) + 1, "norm_bias": noise(8), "query_weight": noise(8, 8)}
        weights |= {f"blocks_{at}_{name}": array for name, array in parts.items()}
    calls = [[RANDOM.integers(-10, 10, (n, 2 * n + 1)), noise(n, 1, 1, 2 * n + 1)] for n in (1, 2)]
    return text, weights, calls


def rules() -> tuple[str, Weights, list[Inputs]]:
    """What ONNX allows and Shapewise does not, and control flow."""
    text = """g (float[rows, 4] x, float[others, 4] y, int64[1] k)
    => (float[a, 4] total, float[b, 4] cut, float[c, 4] back, float[d, e] summed, float[f, 4] chosen,
        float[g, 4] grown, float[h] sums, float[i, 4] running, float[j, 4] leaky, float[l, m] framed)
    <int64[1] far = {100}, int64[1] before = {-100}, int64[1] first = {0}, int64[1] down = {-2},
     int64 three = {3}, bool yes = {1}, float[4] zeros = {0, 0, 0, 0}, int64[4] pads = {1, -1, 0, 2}>
    {
        total = Add(x, y)
        cut = Slice(x, down, far, first)
        back = Slice(x, k, before, first, down)
        summed = ReduceSum(x, k)
        is_negative = Less(k, first)
        chosen = If(is_negative) <
            then_branch = a () => (float[a, 4] picked) { picked = Gather(x, k) },
            else_branch = b () => (float[a, 4] negated) { negated = Neg(y) }>
        grown, sums = Loop(three, yes, x) <body = c (int64 at, bool go, float[a, 4] old)
            => (bool again, float[b, 4] new, float sum) {
            again = Identity(go)
            new = Concat<axis = 0>(old, y)
            sum = ReduceSum<keepdims = 0>(new)
        }>
        end, running = Scan(zeros, x) <num_scan_inputs = 1, scan_input_directions = [1],
            body = d (float[4] so_far, float[4] row) => (float[4] next, float[4] kept) {
            next = Add(so_far, row)
            kept = Identity(next)
        }>
        leaky = own.Leak<slope = 0.25>(x)
        framed = Pad<mode = "edge">(x, pads)
    }
    <domain: "own", opset_import: ["" : 18]>
    Leak <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"""
    sizes = [(1, 3, 0), (5, 1, -1), (3, 3, 1)]
    return text, {}, [[noise(a, 4), noise(b, 4), np.array([k])] for a, b, k in sizes]


def layers() -> tuple[str, Weights, list[Inputs]]:
    """Convolutions, pools, resizing and recurrent layers, at sizes that are known only at run time."""
    text = """g (float[2, 2, height, width] x, float[steps, 2, 3] series, int32[2] lengths)
    => (float[2, 3, a, b] conv, float[2, 2, c, d] peaks, float[2, 2, e, f] means, float[2, 2, g, h] cubic,
        float[2, 2, i, j] spread, float[2, 1, k, l, m] solid, float[n, 2, 2, 2] lstm, float[2, 2, 2] cell,
        float[1, 2, 2] gru)
    <float[4] scales = {1, 1, 0.7, 1.5}, int64[1] second = {1}>
    {
        conv = Conv<auto_pad = "SAME_LOWER", strides = [2, 3]>(x, filters)
        peaks = MaxPool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1, dilations = [1, 2]>(x)
        means = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 0, 1, 1], ceil_mode = 1>(x)
        cubic = Resize<mode = "cubic">(x, , scales)
        spread = ConvTranspose<strides = [2, 2], pads = [0, 1, 1, 0]>(conv, filters)
        volume = Unsqueeze(x, second)
        solid = Conv<pads = [1, 0, 1, 0, 1, 0], strides = [1, 2, 1]>(volume, cube)
        lstm, , cell = LSTM<hidden_size = 2, direction = "bidirectional">(series, w, r, b, lengths)
        unused, gru = GRU<hidden_size = 2, direction = "reverse", linear_before_reset = 1>(series, gw, gr, gb)
    }"""
    weights = {"filters": noise(3, 2, 3, 2), "cube": noise(1, 1, 2, 3, 2)}
    weights |= {"w": noise(2, 8, 3), "r": noise(2, 8, 2), "b": noise(2, 16)}
    weights |= {"gw": noise(1, 6, 3), "gr": noise(1, 6, 2), "gb": noise(1, 12)}
    calls = [[noise(2, 2, n, n + 3), noise(n, 2, 3), np.array([n, 2], np.int32)] for n in (5, 6)]
    return text, weights, calls


def fused() -> tuple[str, Weights, list[Inputs]]:
    """Quantised matmuls, of which the first three round their activations, and ONNX Runtime's fusions."""
    bits = "com.microsoft.MatMulNBits<K = 64, N = 5, bits = 4, block_size = 32"
    text = f"""g (float[rows, 64] x, int32[rows, 3] ids, int32[rows, 3] mask)
    => (float[rows, 5] dynamic, float[rows, 5] paired, float[rows, 5] rounded, float[rows, 5] weight_only,
        float[rows, 5] exact, float[rows, 5] offset, float[rows, 5] expanded, float[rows, 3, 8] encoded)
    <float step = {{0.0125}}, uint8 middle = {{128}}>
    {{
        q, q_scale, q_zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(q, unsigned, q_zero, zeros)
        floats = Cast<to = 1>(sums)
        both = Mul(q_scale, steps)
        dynamic = Mul(floats, both)
        w = DequantizeLinear(signed, steps)
        p = QuantizeLinear(x, step, middle)
        restored = DequantizeLinear(p, step, middle)
        paired = MatMul(restored, w)
        rounded = {bits}, accuracy_level = 4>(x, nibbles, scales)
        weight_only = MatMul(x, w)
        exact = {bits}>(x, nibbles, short_scales)
        offset = {bits}>(x, nibbles, short_scales, nibble_zeros)
        expanded = {bits}>(x, nibbles, scales, nibble_zeros)
        embedded, lengths = com.microsoft.EmbedLayerNormalization(ids, , words, places, , gain, shift, mask)
        attended = com.microsoft.Attention<num_heads = 2>(embedded, projections, biases, lengths)
        active = com.microsoft.BiasGelu(attended, shift)
        quick = com.microsoft.FastGelu(active, gain)
        encoded = com.microsoft.SkipLayerNormalization(quick, embedded, gain, shift, gain)
    }}"""
    scales = noise(10) / 8
    weights = {
        "unsigned": codes(np.uint8, 64, 5),
        "signed": codes(np.int8, 64, 5),
        "zeros": codes(np.uint8, 5),
    }
    weights |= {"steps": np.abs(noise(5)) / 64, "nibbles": codes(np.uint8, 5, 2, 16), "scales": scales}
    weights |= {
        "short_scales": scales.astype(np.float16).astype(np.float32),
        "nibble_zeros": codes(np.uint8, 5),
    }
    weights |= {"words": noise(9, 8), "places": noise(4, 8), "gain": noise(8) + 1, "shift": noise(8)}
    weights |= {"projections": noise(8, 24), "biases": noise(24)}
    mask = np.array([[1, 1, 0], [1, 1, 1]], np.int32)
    calls = [[noise(n, 64), RANDOM.integers(0, 9, (n, 3), np.int32), mask[:n]] for n in (1, 2)]
    return text, weights, calls


def decoder() -> tuple[str, Weights, list[Inputs]]:
    """The fusions that ONNX Runtime's exporters use for language models."""
    text = """g (float[1, tokens, 32] x, float[1, 1, past, 16] keys, int32[1] last, int32 total, int64[1] at)
    => (float[1, tokens, 32] grouped, float[1, 1, a, 16] present, float[1, tokens, 32] mixed,
        float[1, tokens, tokens] scores, float[1, tokens, 3] dynamic, float[1, tokens, 3] scaled)
    <float step = {0.0125}, uint8 middle = {128}>
    {
        packed = MatMul(x, projections)
        grouped, present, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1,
            do_rotary = 1>(packed, , , keys, keys, last, total, cos, sin)
        turned = com.microsoft.RotaryEmbedding<interleaved = 1>(x, at, cos, sin)
        mixed = com.microsoft.MultiHeadAttention<num_heads = 4,
            unidirectional = 1>(turned, x, grouped, biases)
        scores = com.microsoft.FusedMatMul<transB = 1, alpha = 0.5>(x, turned)
        dynamic = com.microsoft.DynamicQuantizeMatMul(x, codes, steps, zeros, steps)
        rounded = QuantizeLinear(x, step, middle)
        scaled = com.microsoft.MatMulIntegerToFloat(rounded, codes, step, steps, middle, zeros)
    }"""
    weights = {"projections": noise(32, 64) / 2, "cos": noise(9, 8), "sin": noise(9, 8), "biases": noise(96)}
    weights |= {"codes": codes(np.uint8, 32, 3), "zeros": codes(np.uint8, 3), "steps": np.abs(noise(3)) / 64}
    lengths = [
        (np.array([a + b - 1], np.int32), np.array(a + b, np.int32), a, b) for a, b in ((3, 0), (1, 4))
    ]
    return (
        text,
        weights,
        [[noise(1, a, 32), noise(1, 1, b, 16), x, y, np.array([b])] for x, y, a, b in lengths],
    )


def images() -> tuple[str, Weights, list[Inputs]]:
    """What stands between the convolutions of common networks, all of which is done channels-last."""
    text = """g (float[n, 3, h, w] x) => (float[n, 8, a, b] planes, float[n, 32] scores)
    <int64[2] sides = {2, 3}, float[4] twice = {1, 1, 2, 2}, int64[1] down = {2}> {
        stem = Conv<pads = [0, 1, 2, 1]>(x, stem_weight, stem_bias)
        active = Relu(stem)
        pooled = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(active)
        spread = Conv<pads = [2, 2, 2, 2], group = 32>(pooled, depthwise_weight)
        mean = ReduceMean(spread, sides)
        excited = Conv(mean, gate_weight)
        gate = Sigmoid(excited)
        gated = Mul(spread, gate)
        mixed = Conv<pads = [1, 0, 1, 2], dilations = [1, 2]>(gated, mix_weight, mix_bias)
        residual = Add(mixed, pooled)
        halved = Conv<strides = [2, 2]>(residual, gate_weight)
        larger = Resize<mode = "nearest">(halved, , twice)
        upsampled = ConvTranspose<strides = [2, 2]>(halved, up_weight, up_bias)
        joined = Concat<axis = 1>(larger, upsampled)
        planes = Conv(joined, head_weight)
        line = ReduceMax<keepdims = 0>(residual, down)
        heard = Conv<pads = [3, 3]>(line, line_weight)
        peak = ReduceMax<keepdims = 0>(heard, down)
        scores = Gemm<transB = 1>(peak, dense_weight, stem_bias)
    }"""
    shapes = {
        "stem": (32, 3, 3, 3),
        "depthwise": (32, 1, 5, 5),
        "gate": (32, 32, 1, 1),
        "mix": (32, 32, 3, 2),
    }
    shapes |= {"up": (32, 8, 2, 2), "head": (8, 40, 1, 1)}
    weights = {f"{name}_weight": noise(*shape) / 4 for name, shape in shapes.items()}
    weights |= {"line_weight": noise(32, 32, 4) / 4, "dense_weight": noise(32, 32) / 4}
    weights |= {"stem_bias": noise(32), "mix_bias": noise(32), "up_bias": noise(8)}
    return text, weights, [[noise(2, 3, 9, 22)], [noise(1, 3, 1, 2)]]


def main() -> None:
    for make in encoder, rules, layers, fused, decoder, images:
        text, weights, calls = make()
        model = onnx.parser.parse_model(HEADER + text)
        model.graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in weights.items())
        folder = ROOT / "onnx/tests/models" / make.__name__
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(model, folder / "model.onnx")
        tensors: Weights = {}
        for call, inputs in enumerate(calls):
            for side, arrays in enumerate([inputs, reference(folder / "model.onnx", inputs, False)]):
                tensors |= {f"{call}.{side}.{at}": np.array(a, order="C") for at, a in enumerate(arrays)}
        save_file(tensors, folder / "calls.safetensors")


if __name__ == "__main__":
    main()
