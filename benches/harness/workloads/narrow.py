"""Pretrained models whose weights are `bf16`, or of 8 or 4 bits. The reference is PyTorch in `f32`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from harness.workloads import models
from harness.workloads.base import Outputs, Problem, Random, Workload, require
from harness.workloads.gguf_files import LLAMA, gguf_file

# By bits, the mean divergence past which an answer is wrong: a few times what rounding explains.
MOST_DIVERGENCE = {16: 1e-3, 8: 0.03, 4: 0.8}
MOST_COSINE_DISTANCE = 0.1


def _prose(model: str, texts: int, tokens: int) -> np.ndarray:
    """Passages of the language reference that every Python has."""
    from transformers import AutoTokenizer

    text = " ".join(" ".join(topics[name].split()) for name in ("execmodel", "types", "specialnames"))
    ids = AutoTokenizer.from_pretrained(model)(text, verbose=False).input_ids
    return np.array(ids[: texts * tokens], np.int64).reshape(texts, tokens)


def _last_logits(ids: np.ndarray, count: int) -> np.ndarray:
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(LLAMA, dtype=torch.float32).eval()
    return models.reference(lambda t: model(t, use_cache=False, logits_to_keep=count).logits, ids)


def llama_prefill(r: Random, bits: int, tokens: int, texts: int) -> Problem:
    """The logits that follow each text. Only the first text is timed."""
    ids = _prose(LLAMA, texts, tokens)
    return {"ids": ids}, [_last_logits(ids, 1)[:, 0]]


def llama_decode(r: Random, bits: int, context: int, tokens: int) -> Problem:
    """The logits after each token that follows the context. The tokens are given, so all peers agree."""
    ids = _prose(LLAMA, 1, context + tokens)
    return {"ids": ids}, [_last_logits(ids, tokens)[0]]


def minilm_int8(r: Random, batch: int, seq: int) -> Problem:
    ids = _prose(models.MINILM, batch, seq)
    ids[:, 0], ids[:, -1] = 101, 102  # [CLS], [SEP]
    mask = np.ones_like(ids)
    return {"ids": ids, "mask": mask}, [models.reference(models.minilm(), ids, mask)]


def _check_logits(bits: int, got: Outputs, expected: Outputs, inputs: Callable[..., Outputs]) -> float:
    """Gives the mean Kullback-Leibler divergence from the reference."""
    logits = (np.float64(outputs[0]) for outputs in (expected, got))
    p, q = (z - np.logaddexp.reduce(z, -1, keepdims=True) for z in logits)
    divergence = float((np.exp(p) * (p - q)).sum(-1).mean())
    require(divergence <= MOST_DIVERGENCE[bits], f"divergence {divergence:.3g}")
    return divergence


def _check_directions(got: Outputs, expected: Outputs, inputs: Callable[..., Outputs]) -> float:
    """Gives the mean cosine distance from the reference."""
    distance = float(1 - (got[0] * expected[0]).sum(-1).mean())
    require(abs(distance) <= MOST_COSINE_DISTANCE, f"cosine distance {distance:.3g}")
    return distance


def _link_gguf(bits: int, folder: Path) -> None:
    (folder / "model.gguf").unlink(missing_ok=True)
    (folder / "model.gguf").symlink_to(gguf_file(bits, folder.parent).absolute())


WORKLOADS = {
    f"llama_{name}_{phase}": Workload(
        make, dict(bits=bits, **sizes), partial(_check_logits, bits), partial(_link_gguf, bits), model=LLAMA
    )
    for name, bits in (("bf16", 16), ("q8", 8), ("q4", 4))
    for phase, make, sizes in (
        ("prefill", llama_prefill, dict(tokens=256, texts=32)),
        ("decode", llama_decode, dict(context=256, tokens=64)),
    )
} | {
    "minilm_int8": Workload(
        minilm_int8, dict(batch=16, seq=128), _check_directions, partial(models.link, models.MINILM)
    )
}
