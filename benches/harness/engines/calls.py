"""The timed call of a workload, for the engines that run ONNX files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from harness.job import Job

# From a graph's inputs, by name, to its outputs.
Infer = Callable[[dict[str, np.ndarray]], Sequence[np.ndarray]]


def timed(job: Job, infer: Infer, inputs: dict[str, list[Any]]) -> Callable[[], Any]:
    """`inputs` has each input's shape, where an unknown size is anything but an integer."""
    if job.function == "gpt2_decode":
        return _decoder(job, infer, inputs)
    if job.is_imported:
        feeds = [dict(zip(inputs, call)) for call in job.calls()]
        return lambda: [output for feed in feeds for output in infer(feed)]
    return partial(infer, dict(zip(inputs, job.inputs(*inputs))))


def _decoder(job: Job, infer: Infer, inputs: dict[str, list[Any]]) -> Callable[[], Any]:
    (prompt,) = job.inputs("ids")
    pasts = list(inputs.items())[2:]
    empty = {name: np.zeros([n if type(n) is int else 0 for n in shape], np.float32) for name, shape in pasts}

    def run() -> np.ndarray:
        ids, positions, cache, tokens = prompt, np.arange(prompt.shape[1])[None], empty, []
        for _ in range(job.sizes["new_tokens"]):
            ids, *presents = infer({"ids": ids, "positions": positions, **cache})
            positions, cache = positions[:, -1:] + 1, dict(zip(empty, presents))
            tokens.append(ids[0])
        return np.concatenate(tokens)

    return run
