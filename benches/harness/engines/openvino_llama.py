"""A language model in the patterns that OpenVINO fuses: compressed weights, and attention with a cache."""

from __future__ import annotations

from typing import Any

import numpy as np
import openvino as ov
from openvino import opset13 as op
from openvino.op.util import Variable, VariableInfo

from harness.engines.llama import BLOCK, GgufModel

F32 = ov.Type.f32


def _constant(data: np.ndarray, dtype: Any, shape: list[int]) -> Any:
    tensor = ov.Tensor(dtype, shape)
    tensor.data.reshape(-1).view(np.uint8)[:] = data.reshape(-1).view(np.uint8)
    return op.constant(tensor)


def _weights(file: GgufModel, *names: str) -> Any:
    bits = file.bits(names[0])
    if bits == 16:
        rows = np.concatenate([file.tensors[name].data for name in names])
        return op.convert(_constant(rows, ov.Type.bf16, [len(rows), rows[0].nbytes // 2]), F32)
    codes, scales = file.blocks(*names)
    dtype = ov.Type.u8 if bits == 8 else ov.Type.u4
    codes = op.convert(_constant(codes, dtype, [*scales.shape, BLOCK]), ov.Type.f16)
    middle = op.convert(op.constant(np.uint8(1 << bits - 1)), ov.Type.f16)
    floats = op.multiply(op.subtract(codes, middle), op.constant(scales[..., None].copy()))
    return op.convert(op.reshape(floats, [len(scales), scales.shape[1] * BLOCK], False), F32)


def stateful_model(file: GgufModel) -> Any:
    """(ids, positions, beam) -> the logits of the next token."""
    ids, positions = op.parameter([-1, -1], np.int64), op.parameter([-1], np.int64)
    beam, sinks = op.parameter([-1], np.int32, name="beam_idx"), []
    cos, sin = (op.unsqueeze(op.gather(np.tile(a, 2), positions, 0), [0, 1]) for a in (file.cos, file.sin))
    half, groups = file.width // 2, file.heads // file.kv_heads
    batch = op.gather(op.shape_of(ids), [0], 0)

    def linear(x: Any, *names: str) -> Any:
        return op.matmul(x, _weights(file, *names), False, True)

    def norm(x: Any, name: str) -> Any:
        variance = op.reduce_mean(op.power(x, np.float32(2)), [-1], True)
        scale = op.divide(np.float32(1), op.sqrt(op.add(variance, np.float32(file.eps))))
        return op.multiply(file.floats(name)[None, None], op.multiply(x, scale))

    def heads(x: Any, name: str, count: int) -> Any:
        return op.transpose(op.reshape(linear(x, name), [0, 0, count, file.width], True), [0, 2, 1, 3])

    def turned(x: Any, name: str, count: int) -> Any:
        # Its fused operator pairs the two halves of a head, so the rows are put in that order.
        tensor = file.tensors[name]
        rows = tensor.data.reshape(count, half, 2, -1).swapaxes(1, 2).reshape(tensor.data.shape)
        file.tensors[name] = tensor._replace(data=rows)
        x = heads(x, name, count)
        first, second = op.slice(x, [0], [half], [1], [3]), op.slice(x, [half], [2**63 - 1], [1], [3])
        swapped = op.concat([op.multiply(second, np.float32(-1)), first], -1)
        return op.add(op.multiply(x, cos), op.multiply(swapped, sin))

    def cached(x: Any, name: str) -> Any:
        info = VariableInfo()
        info.data_shape, info.data_type, info.variable_id = (
            ov.PartialShape([-1, file.kv_heads, -1, file.width]),
            F32,
            name,
        )
        variable = Variable(info)
        empty = op.broadcast(
            np.float32(0), op.concat([batch, np.array([file.kv_heads, 0, file.width], np.int64)], 0)
        )
        present = op.concat([op.gather(op.read_value(empty, variable), beam, 0), x], -2)
        sinks.append(op.assign(present, variable))
        repeated = op.broadcast(
            op.unsqueeze(present, 2), [1, 1, groups, 1, 1], broadcast_spec="BIDIRECTIONAL"
        )
        return op.reshape(repeated, [0, file.heads, -1, file.width], True)

    seen = op.add(op.gather(positions, -1, 0), np.int64(1))
    is_later = op.greater(op.range(np.int64(0), seen, np.int64(1), "i64"), op.unsqueeze(positions, 1))
    mask = op.unsqueeze(op.select(is_later, np.float32(-1e30), np.float32(0)), [0, 1])
    x = op.gather(_weights(file, "token_embd"), ids, 0)
    for layer in file.layers:
        h = norm(x, f"{layer}.attn_norm")
        q = turned(h, f"{layer}.attn_q", file.heads)
        k = cached(turned(h, f"{layer}.attn_k", file.kv_heads), f"{layer}.k")
        v = cached(heads(h, f"{layer}.attn_v", file.kv_heads), f"{layer}.v")
        mixed = op.transpose(op.scaled_dot_product_attention(q, k, v, mask), [0, 2, 1, 3])
        x = op.add(
            x, linear(op.reshape(mixed, [0, 0, file.heads * file.width], True), f"{layer}.attn_output")
        )
        h = norm(x, f"{layer}.ffn_norm")
        hidden = op.multiply(op.swish(linear(h, f"{layer}.ffn_gate")), linear(h, f"{layer}.ffn_up"))
        x = op.add(x, linear(hidden, f"{layer}.ffn_down"))
    logits = linear(op.gather(norm(x, "output_norm"), -1, 1), file.head)
    return ov.Model([op.result(logits)], sinks, [ids, positions, beam])
