"""A quantised language model as an ONNX graph, of the operators that ONNX Runtime's own models use."""

from __future__ import annotations

import numpy as np

from harness.engines.llama import BLOCK, GgufModel
from harness.engines.onnx_builder import Graph, Models
from harness.job import Job


def llama_prefill(job: Job) -> Models:
    """One step: (ids, last position, total tokens, past...) -> (logits, present...)."""
    if job.sizes["bits"] == 16:
        return  # ONNX Runtime has no matmul of `bf16`s on x86.
    file, g = GgufModel(job), Graph(job)
    ids = g.input("ids", np.int64, [1, "new"])
    lengths = g.input("last", np.int32, [1]), g.input("total", np.int32, [])
    cos, sin = g("Identity", file.cos), g("Identity", file.sin)
    presents: list[str] = []

    def linear(x: str, *names: str) -> str:
        codes, scales = file.blocks(*names)
        sizes = dict(N=len(codes), K=codes.shape[1] * BLOCK, bits=file.bits(names[0]), block_size=BLOCK)
        # This level of accuracy quantises the activations to 8 bits.
        return g("com.microsoft.MatMulNBits", x, codes, np.float32(scales).ravel(), accuracy_level=4, **sizes)

    def add_and_norm(x: str, y: str, name: str) -> tuple[str, str]:
        op = "com.microsoft.SkipSimplifiedLayerNormalization"
        normed, _, _, total = g(op, x, y, file.floats(name), outputs=4, epsilon=file.eps)
        return total, normed

    x = g("Gather", file.floats("token_embd"), ids)
    update = g("Mul", x, np.float32(0))
    for layer in file.layers:
        x, h = add_and_norm(x, update, f"{layer}.attn_norm")
        qkv = linear(h, *(f"{layer}.attn_{part}" for part in "qkv"))
        past = [
            g.input(f"{layer}.{part}", np.float32, [1, file.kv_heads, "old", file.width]) for part in "kv"
        ]
        heads = dict(num_heads=file.heads, kv_num_heads=file.kv_heads, do_rotary=1, rotary_interleaved=1)
        op = "com.microsoft.GroupQueryAttention"
        mixed, *present = g(op, qkv, "", "", *past, *lengths, cos, sin, outputs=3, **heads)
        presents += present
        x, h = add_and_norm(x, linear(mixed, f"{layer}.attn_output"), f"{layer}.ffn_norm")
        gate = linear(h, f"{layer}.ffn_gate")
        hidden = g("Mul", g("Mul", gate, g("Sigmoid", gate)), linear(h, f"{layer}.ffn_up"))
        update = linear(hidden, f"{layer}.ffn_down")
    last = g("Gather", add_and_norm(x, update, "output_norm")[1], np.int64(-1), axis=1)
    yield g.model(linear(last, file.head), *presents)


llama_decode = llama_prefill
