"""OpenVINO on the narrow models, with the rest of the arithmetic in `f32` and in `bf16`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import openvino as ov

from harness.engines import Case, Cases, llama
from harness.engines.openvino_llama import stateful_model
from harness.job import Job

_core = ov.Core()


def setup(threads: int, compiled: bool) -> None:
    # The harness has chosen the CPUs, which may be two threads of one core.
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_HYPER_THREADING": True,
    }
    _core.set_property("CPU", settings)


def _requests(model: Any, precisions: list[str]) -> Iterator[tuple[Any, str]]:
    for precision in precisions:
        # Its default is a cache of 8 bits, which no other peer has.
        settings = {"INFERENCE_PRECISION_HINT": precision, "KV_CACHE_PRECISION": "f16"}
        yield _core.compile_model(model, "CPU", settings).create_infer_request(), precision


def minilm_int8(job: Job) -> Cases:
    inputs = dict(zip(("ids", "mask"), job.inputs("ids", "mask")))
    for request, precision in _requests(job.onnx_folder / "published.onnx", ["f32", "bf16"]):
        yield Case(partial(lambda request: request.infer(inputs)[0], request), precision)


def _forward(request: Any) -> llama.Forward:
    """A cache cannot be cut short in place, so the one that a run of single tokens starts from is kept."""
    seen = 0
    saved: list[Any] = []

    def forward(ids: np.ndarray, kept: int) -> np.ndarray:
        nonlocal seen, saved
        if kept == 0:
            request.reset_state()
            saved = []
        elif not saved:
            saved = [ov.Tensor(state.state.data.copy()) for state in request.query_state()]
        elif kept != seen:
            for state, tensor in zip(request.query_state(), saved):
                state.state = tensor
        seen = kept + len(ids)
        request.infer([ids[None], np.arange(kept, seen), np.zeros(1, np.int32)], share_outputs=True)
        return request.get_output_tensor().data[0]

    return forward


def llama_prefill(job: Job) -> Cases:
    precisions = ["bf16"] if job.sizes["bits"] == 16 else ["f32", "bf16"]
    for request, precision in _requests(stateful_model(llama.GgufModel(job)), precisions):
        yield llama.case(job, _forward(request), precision)


llama_decode = llama_prefill
