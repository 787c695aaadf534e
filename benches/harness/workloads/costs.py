"""The least work that each workload asks for by the plain algorithm.

A multiply-add is two operations. Bytes count each input read once and each result written once.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from harness.workloads.base import Sizes
from harness.workloads.gguf_files import LLAMA

EXP = 16  # operations of an exp, log, tanh or erf: a short polynomial and its range reduction
ADAM = 12  # operations for each parameter


class Cost(NamedTuple):
    operations: float
    bytes: float
    passes: float = 1  # over the same memory: `bytes / passes` decides which cache can hold it
    floats: str = "f32"


def cost(function: str, sizes: Sizes) -> Cost:
    return COSTS[function](**sizes)


def _weights(*widths: int) -> int:
    return sum(m * n for m, n in zip(widths, widths[1:]))


def _dense(batch: int, *widths: int) -> Cost:
    return Cost(2 * batch * _weights(*widths), 4 * (_weights(*widths) + batch * (widths[0] + widths[-1])))


def _training(operations: int, parameters: int, inputs: int) -> Cost:
    """Adam reads and writes each parameter and its two moments."""
    return Cost(operations + ADAM * parameters, 4 * (6 * parameters + inputs), passes=2)


def _minilm(batch: int, seq: int) -> Cost:
    layers, dim, hidden, heads = 6, 384, 1536, 12
    weights = layers * (4 * dim * dim + 2 * dim * hidden)
    per_token = 2 * weights + layers * (4 * seq * dim + EXP * (heads * seq + hidden))
    return Cost(batch * seq * per_token, 4 * (weights + batch * seq * dim))


def _resnet18(batch: int, side: int) -> Cost:
    pixels = (side + 1) // 2
    weights = 64 * 3 * 49
    products = weights * pixels**2
    for before, after in (64, 64), (64, 128), (128, 256), (256, 512):
        pixels = (pixels + 1) // 2
        stage = 9 * before * after + 27 * after * after + (before * after if before != after else 0)
        weights, products = weights + stage, products + stage * pixels**2
    return Cost(2 * batch * (products + 512_000), 4 * (weights + 512_000 + batch * 3 * side**2))


def _gpt2_decode(prompt: int, new_tokens: int) -> Cost:
    blocks, head = 6 * 12 * 768 * 768, 50257 * 768
    operations = 2 * (blocks * (prompt + new_tokens - 1) + head * new_tokens)
    return Cost(operations, 4 * (blocks + head) * new_tokens, passes=new_tokens)


def _llama(bits: int, context: int, tokens: int, passes: int) -> Cost:
    """In the time of one multiply-add of `f32`s, a lane can do two of `bf16`s or four of bytes."""
    from huggingface_hub import hf_hub_download

    config = json.loads(Path(hf_hub_download(LLAMA, "config.json")).read_text())
    layers, dim, hidden = (config[key] for key in ("num_hidden_layers", "hidden_size", "intermediate_size"))
    kv = dim // config["num_attention_heads"] * config["num_key_value_heads"]
    blocks, head = layers * dim * (2 * dim + 2 * kv + 3 * hidden), dim * config["vocab_size"]
    seen, width = context + tokens / 2, {16: 2, 8: 34 / 32, 4: 18 / 32}
    narrow = 2 * (blocks * tokens + head * passes) / (2 if bits == 16 else 4)
    stored = blocks * width[bits] + head * width[max(bits, 8)] + 8 * layers * kv * seen
    return Cost(narrow + 4 * layers * tokens * seen * dim, stored * passes, passes)


def _minilm_int8(batch: int, seq: int) -> Cost:
    floats, weights = _minilm(batch, seq), 6 * 12 * 384 * 384
    return Cost(floats.operations - 1.5 * batch * seq * weights, floats.bytes - 3 * weights)


def _train_step(batch: int, inputs: int, hidden: int, outputs: int, batches: int) -> Cost:
    products = hidden * (2 * inputs + 3 * outputs)  # the first layer's input needs no gradient
    return _training(2 * batch * products, _weights(inputs, hidden, outputs), batch * inputs)


def _conv_train_step(batch: int, side: int, channels: int, classes: int, batches: int) -> Cost:
    first, second, last = 27 * channels, 18 * channels**2, 2 * channels * (side // 4) ** 2 * classes
    products = 2 * first * side**2 + 3 * second * (side // 2) ** 2 + 3 * last
    return _training(2 * batch * products, first + second + last, batch * 3 * side**2)


def _transformer_train_step(
    batch: int, seq: int, heads: int, head_dim: int, hidden: int, batches: int
) -> Cost:
    dim = heads * head_dim
    weights = 4 * dim * dim + 2 * dim * hidden
    return _training(6 * batch * seq * (weights + seq * dim), weights, 2 * batch * seq * dim)


def _elementwise(count: int, operations: int, arrays: int) -> Cost:
    return Cost(count * operations, 4 * count * arrays)


COSTS: dict[str, Callable[..., Cost]] = {
    "tiny_mlp": lambda batch, inputs, hidden, outputs: _dense(batch, inputs, hidden, hidden, outputs),
    "covariance_step": lambda n: Cost(4 * n**3, 16 * n**2),
    "mlp": lambda batch, inputs, hidden, outputs: _dense(batch, inputs, hidden, outputs),
    "gelu_chain": lambda rows, cols: _elementwise(rows * cols, 10 + EXP, 3),
    "layer_norm": lambda rows, cols: _elementwise(rows * cols, 8, 3),
    "cross_entropy": lambda rows, classes: _elementwise(rows * classes, 3 + EXP, 1),
    "nearest_centroid": lambda n, k, d: Cost(n * k * (2 * d + 1), 4 * (n + k) * d + 8 * n),
    "embedding_bag": lambda vocab, dim, bags, bag_size: Cost(
        bags * bag_size * dim,
        bags * (bag_size * (4 * dim + 8) + 4 * dim),
        passes=max(1, bags * bag_size / vocab),
    ),
    "unique": lambda n, distinct: Cost(0, 16 * n + 8 * min(n, distinct)),
    "partition": lambda rows, cols, parts: Cost(0, rows * (8 * cols + 4)),
    "matmul": lambda m, k, n: _dense(m, k, n),
    "attention": lambda batch, heads, seq, dim: Cost(
        batch * heads * seq**2 * (4 * dim + EXP), 16 * batch * heads * seq * dim
    ),
    "minilm": _minilm,
    "resnet18": _resnet18,
    "gpt2_decode": _gpt2_decode,
    "llama_prefill": lambda bits, tokens, texts: _llama(bits, 0, tokens, 1),
    "llama_decode": lambda bits, context, tokens: _llama(bits, context, tokens, tokens),
    "minilm_int8": _minilm_int8,
    "train_step": _train_step,
    "tfrecord": lambda records, bytes, batch: Cost(records * bytes, 5 * records * bytes, passes=5),
    "swiglu": lambda tokens, dim, hidden: Cost(
        6 * tokens * dim * hidden, 4 * dim * (3 * hidden + 2 * tokens)
    ),
    "rotary": lambda batch, heads, seq, half: _elementwise(batch * heads * seq * 2 * half, 3, 2),
    "column_softmax": lambda rows, cols: _elementwise(rows * cols, 4 + EXP, 2),
    "stencil": lambda rows, cols: _elementwise(rows * cols, 7, 2),
    "nbody": lambda bodies: Cost(20 * bodies**2, 28 * bodies),
    "lstm_cell": lambda batch, inputs, hidden: _dense(batch, inputs + hidden, 4 * hidden),
    "depthwise_conv": lambda batch, channels, side: _elementwise(batch * channels * side**2, 20, 2),
    "statistics": lambda rows, cols: Cost(9 * rows * cols, 8 * rows * cols, floats="f64"),
    "black_scholes": lambda n: _elementwise(n, 20 + 4 * EXP, 5),
    "cosine_top_k": lambda queries, items, dim, k: Cost(
        2 * (queries + 1) * items * dim, 4 * (queries + items) * dim
    ),
    "conv_train_step": _conv_train_step,
    "transformer_train_step": _transformer_train_step,
}
