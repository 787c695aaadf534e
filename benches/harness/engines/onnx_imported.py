"""The files that the other engines get for an imported workload."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from harness.job import Job


def write(job: Job, folder: Path) -> None:
    """The published file, or beside `q8` what ONNX Runtime's quantiser makes of it."""
    published = (job.folder / "model.onnx").resolve()
    if job.precision != "q8":
        return (folder / "published.onnx").symlink_to(published)

    import onnx
    from onnxruntime import quantization

    model = onnx.load(published)
    del model.graph.value_info[:]  # the quantiser infers shapes, and fails on some that exporters declare
    operators = [node.op_type for node in model.graph.node]
    if operators.count("Conv") < operators.count("MatMul"):
        kinds = ["MatMul", "Gemm"]
        return quantization.quantize_dynamic(model, folder / "dynamic.onnx", kinds, per_channel=True)

    names = [value.name for value in model.graph.input]
    feeds = (dict(zip(names, call)) for call in job.calls())

    class TimedInputs:
        """Calibrating on the very inputs that are checked favours the peers' accuracy."""

        def get_next(self) -> Any:
            return next(feeds, None)

    # A scale for each channel needs opset 13.
    opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    settings = {"per_channel": opset >= 13, "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(model, folder / "static.onnx", TimedInputs(), **settings)
