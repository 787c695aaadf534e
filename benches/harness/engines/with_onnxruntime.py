"""ONNX Runtime: each exported graph, with every optimisation on."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime as ort

from harness.engines import Case, Cases
from harness.job import Job

_options = ort.SessionOptions()


def setup(threads: int, compiled: bool) -> None:
    _options.intra_op_num_threads = threads
    _options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL


def any_workload(job: Job, variant: str | None) -> Cases:
    bind = _decoder if job.function == "gpt2_decode" else _one_call
    for path in sorted(job.onnx_folder.glob(f"{variant or '*'}.onnx")):
        yield Case(
            bind(ort.InferenceSession(path, _options, providers=["CPUExecutionProvider"]), job), path.stem
        )


def _one_call(session: ort.InferenceSession, job: Job) -> Callable[[], Any]:
    names = [value.name for value in session.get_inputs()]
    return partial(
        session.run, [value.name for value in session.get_outputs()], dict(zip(names, job.inputs(*names)))
    )


def _decoder(session: ort.InferenceSession, job: Job) -> Callable[[], Any]:
    (prompt,) = job.inputs("ids")
    pasts = session.get_inputs()[2:]
    empty = {past.name: np.zeros([0 if n == "old" else n for n in past.shape], np.float32) for past in pasts}

    def run() -> np.ndarray:
        ids, positions, cache, tokens = prompt, np.arange(prompt.shape[1])[None], empty, []
        for _ in range(job.sizes["new_tokens"]):
            ids, *presents = session.run(None, {"ids": ids, "positions": positions, **cache})
            positions, cache = positions[:, -1:] + 1, dict(zip(empty, presents))
            tokens.append(ids[0])
        return np.concatenate(tokens)

    return run
