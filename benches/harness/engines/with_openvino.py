"""OpenVINO. It computes in `bf16` unless it is told otherwise, which here only narrow workloads allow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
import openvino as ov

from harness.engines import Case, Cases, calls, llama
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


def _request(model: Any, precision: str) -> Any:
    # Its default is a cache of 8 bits, which no other peer has.
    settings = {"INFERENCE_PRECISION_HINT": precision, "KV_CACHE_PRECISION": "f16"}
    return _core.compile_model(model, "CPU", settings).create_infer_request()


def _precisions(job: Job) -> list[str]:
    """Beside weights of 8 bits or fewer, the rest of the arithmetic may be in either type."""
    if job.precision == "bf16" or job.sizes.get("bits") == 16:
        return ["bf16"]
    is_quantised = job.precision == "q8" or "bits" in job.sizes or job.name.endswith(("_int8", "_quantised"))
    return ["f32", "bf16"] if is_quantised else ["f32"]


def any_workload(job: Job, variant: str | None) -> Cases:
    if job.function.startswith("llama"):
        model = stateful_model(llama.GgufModel(job))
        for precision in filter(lambda name: variant in (None, name), _precisions(job)):
            yield llama.case(job, _forward(_request(model, precision)), precision)
        return
    if job.name == "unique":
        return  # it computes `i64`s in 32 bits, and so merges some
    can_fix_sizes = job.is_imported and len(job.calls()) == 1
    choices = _precisions(job), ["dynamic", "static"][: 1 + can_fix_sizes]
    for path, precision, sizes in product(sorted(job.onnx_folder.glob("*.onnx")), *choices):
        if variant in (None, name := f"{path.stem} {precision} {sizes}"):
            # No engine has every operator, so a graph that does not load or run is left out.
            try:
                run = _timed(job, _core.read_model(path), precision, sizes == "static")
                run()
            except Exception as error:
                print(f"{job.name} {name}: {error}")
            else:
                yield Case(run, name)


def _timed(job: Job, model: Any, precision: str, fixes_sizes: bool) -> Callable[[], Any]:
    if fixes_sizes:
        model.reshape({at: ov.PartialShape(a.shape) for at, a in enumerate(job.calls()[0])})
    inputs = {
        x.any_name: [n.get_length() if n.is_static else None for n in x.partial_shape] for x in model.inputs
    }
    request = _request(model, precision)
    # A later call overwrites shared outputs.
    shares = job.function != "gpt2_decode" and job.sizes.get("calls", 1) == 1

    def infer(feed: dict[str, np.ndarray]) -> Sequence[np.ndarray]:
        return request.infer(feed, share_inputs=True, share_outputs=shares).to_tuple()

    return calls.timed(job, infer, inputs)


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
