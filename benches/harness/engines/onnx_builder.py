"""Builds ONNX graphs by hand."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from harness.job import Job


class Model(NamedTuple):
    """One formulation. The graph's inputs are named as the job's are."""

    proto: Any
    variant: str = "default"


Models = Iterator[Model]


class Graph:
    """A small graph builder. Values are names; NumPy operands become constants."""

    def __init__(self, job: Job, *names: str) -> None:
        self.inputs: list[Any] = []
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        for name, a in zip(names, job.inputs(*names)):
            self.input(name, a.dtype, a.shape)

    def input(self, name: str, dtype: Any, shape: Any) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def __call__(self, op: str, *operands: Any, outputs: int = 1, **attributes: Any) -> Any:
        domain, _, op = op.rpartition(".")
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, map(self._name, operands), names, domain=domain, **attributes))
        return names[0] if outputs == 1 else names

    def _name(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        self.constants.append(numpy_helper.from_array(np.asarray(operand), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def model(self, *outputs: str, variant: str = "default") -> Model:
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "workload", self.inputs, results, self.constants)
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        return Model(helper.make_model(graph, opset_imports=opsets, ir_version=11), variant)
