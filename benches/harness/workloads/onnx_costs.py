"""The least work of an imported model, from the shapes that ONNX Runtime's profiler records."""

from __future__ import annotations

import json
import tempfile
from math import prod
from pathlib import Path

import numpy as np

from harness.workloads.costs import Cost

MATMULS = "MatMul", "MatMulInteger", "Gemm"


def _multiply_adds(operator: str, inputs: list[list[int]], outputs: list[list[int]]) -> int:
    if operator in MATMULS:
        return prod(inputs[0]) * outputs[0][-1]
    if operator == "Conv":
        return prod(outputs[0]) * prod(inputs[1][1:])
    if operator == "ConvTranspose":
        return prod(inputs[0]) * prod(inputs[1][1:])
    if operator == "LSTM":
        return prod(inputs[0][:2]) * (prod(inputs[1]) + prod(inputs[2]))
    return 0


def onnx_cost(file: Path, calls: list[list[np.ndarray]]) -> Cost:
    """It counts only matmuls, convolutions and LSTMs, and one read of their weights in each call."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling, options.log_severity_level = True, 3
    options.add_session_config_entry("session.disable_prepacking", "1")  # it hides the weights' shapes
    with tempfile.TemporaryDirectory() as scratch:
        options.profile_file_prefix = f"{scratch}/profile"
        session = ort.InferenceSession(file, options)
        for call in calls:
            session.run(None, {given.name: array for given, array in zip(session.get_inputs(), call)})
        events = json.loads(Path(session.end_profiling()).read_text())
    operations = weights = 0
    for node in (event["args"] for event in events if "output_type_shape" in event["args"]):
        inputs, outputs = (
            [next(iter(x.values())) for x in node[f"{side}_type_shape"]] for side in ("input", "output")
        )
        if count := _multiply_adds(node["op_name"], inputs, outputs):
            operations, weights = operations + 2 * count, weights + int(node["parameter_size"])
    return Cost(operations, weights, passes=len(calls))
