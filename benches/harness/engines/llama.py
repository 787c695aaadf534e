"""What the Python peers share to run a language model: its weights, and the two workloads."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from harness.engines import Case
from harness.job import Job

BLOCK = 32

# Given some tokens and how many earlier ones to keep, the logits of the next. They may be borrowed.
Forward = Callable[[np.ndarray, int], np.ndarray]


def case(job: Job, forward: Forward, variant: str = "default") -> Case:
    (ids,) = job.inputs("ids")
    if job.function == "llama_prefill":
        return Case(
            lambda: forward(ids[0], 0), variant, lambda: np.stack([forward(t, 0).copy() for t in ids])
        )
    text, context = ids[0], job.sizes["context"]
    forward(text[:context], 0)

    def steps() -> Iterator[np.ndarray]:
        return (forward(text[i : i + 1], i) for i in range(context, len(text)))

    return Case(lambda: deque(steps(), 0), variant, lambda: np.stack([z.copy() for z in steps()]))


class GgufModel:
    """The job's GGUF file, for peers that do not read one. A pair of rotary features is two neighbours."""

    def __init__(self, job: Job) -> None:
        from gguf import GGUFReader

        file = GGUFReader(job.folder / "model.gguf")
        self.tensors = {tensor.name.removesuffix(".weight"): tensor for tensor in file.tensors}

        def setting(name: str) -> Any:
            return file.fields[f"llama.{name}"].contents()

        self.layers = [f"blk.{i}" for i in range(setting("block_count"))]
        self.heads, self.kv_heads = setting("attention.head_count"), setting("attention.head_count_kv")
        self.width, self.eps = setting("rope.dimension_count"), setting("attention.layer_norm_rms_epsilon")
        self.head = "output" if "output" in self.tensors else "token_embd"
        self.length = job.inputs("ids")[0].shape[1]
        frequencies = setting("rope.freq_base") ** (-np.arange(0, self.width, 2) / self.width)
        angles = np.arange(self.length)[:, None] * frequencies
        self.cos, self.sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)

    def floats(self, name: str) -> np.ndarray:
        from gguf import dequantize

        return np.array(dequantize(self.tensors[name].data, self.tensors[name].tensor_type), np.float32)

    def bits(self, name: str) -> int:
        return {"BF16": 16, "Q8_0": 8, "Q4_0": 4}[self.tensors[name].tensor_type.name]

    def blocks(self, *names: str) -> tuple[np.ndarray, np.ndarray]:
        """The rows of these matrices as `u8[rows, blocks, bytes]`, and their `f16[rows, blocks]` scales.

        The codes are in order, with the low half of a byte first, and the middle code stands for 0.
        """
        rows, bits = np.concatenate([self.tensors[name].data for name in names]), self.bits(names[0])
        blocks = rows.view(np.uint8).reshape(len(rows), -1, 2 + BLOCK * bits // 8)
        stored, scales = blocks[..., 2:], blocks[..., :2].copy().view(np.float16)[..., 0]
        if bits == 8:
            return stored ^ 0x80, scales
        codes = np.concatenate([stored & 15, stored >> 4], -1)
        return codes[..., ::2] | codes[..., 1::2] << 4, scales
