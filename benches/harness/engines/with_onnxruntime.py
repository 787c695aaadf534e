"""ONNX Runtime: each exported graph, with every optimisation on."""

from __future__ import annotations

from functools import partial

import numpy as np
import onnxruntime as ort

from harness.engines import Case, Cases, calls, llama
from harness.job import Job

_options = ort.SessionOptions()
_caches: dict[str, ort.OrtValue] = {}  # a binding does not keep its memory alive


def setup(threads: int, compiled: bool) -> None:
    _options.intra_op_num_threads = threads
    _options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL


def any_workload(job: Job, variant: str | None) -> Cases:
    for path in sorted(job.onnx_folder.glob(f"{variant or '*'}.onnx")):
        session = ort.InferenceSession(path, _options, providers=["CPUExecutionProvider"])
        if job.function.startswith("llama"):
            yield llama.case(job, _llama(session, job), path.stem)
        else:
            infer = partial(session.run, [value.name for value in session.get_outputs()])
            yield Case(calls.timed(job, infer, {x.name: x.shape for x in session.get_inputs()}), path.stem)


def _llama(session: ort.InferenceSession, job: Job) -> llama.Forward:
    """Each past shares its memory with its present, so that the cache grows in place."""
    binding, length = session.io_binding(), job.inputs("ids")[0].shape[1]
    logits, *presents = session.get_outputs()
    binding.bind_output(logits.name)
    for past, present in zip(session.get_inputs()[3:], presents):
        zeros = np.zeros([length if size == "old" else size for size in past.shape], np.float32)
        cache = ort.OrtValue.ortvalue_from_numpy(zeros)
        binding.bind_ortvalue_input(past.name, cache)
        binding.bind_ortvalue_output(present.name, cache)
        _caches[past.name] = cache

    def forward(ids: np.ndarray, kept: int) -> np.ndarray:
        total = np.array(kept + len(ids), np.int32)
        inputs = {"ids": ids[None], "last": total[None] - 1, "total": total}
        for name, value in inputs.items():
            binding.bind_cpu_input(name, value)
        session.run_with_iobinding(binding)
        return binding.get_outputs()[0].numpy()[0]

    return forward
