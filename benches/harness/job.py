"""One workload at one size: its folder in the cache, its inputs and its check."""

from __future__ import annotations

import ast
import hashlib
import inspect
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from harness.workloads import WORKLOADS, base, models
from harness.workloads.base import Outputs, Random, Sizes, require


@dataclass(frozen=True)
class Job:
    name: str
    sizes: Sizes
    folder: Path

    @classmethod
    def locate(cls, name: str, sizes: Sizes, cache: Path) -> Job:
        """The folder is keyed by the sizes and the generating code, so it is never stale."""
        modules = sys.modules[WORKLOADS[name].make.__module__], base, models
        key = fingerprint(*(Path(inspect.getfile(module)) for module in modules), sizes=sizes)
        return cls(name, sizes, cache / f"{name}-{key}{WORKLOADS[name].model.replace('/', '--')}")

    @property
    def function(self) -> str:
        """Name of the function that implements this workload in each engine."""
        return WORKLOADS[self.name].make.__name__

    @property
    def is_imported(self) -> bool:
        return WORKLOADS[self.name].is_imported

    @property
    def precision(self) -> str:
        return WORKLOADS[self.name].precision

    @property
    def prepared(self) -> bool:
        return (self.folder / "expected.safetensors").exists()

    @property
    def onnx_folder(self) -> Path:
        """Holds one ONNX file for each formulation, once they are all written."""
        sources = sorted(Path(__file__).with_name("engines").glob("onnx_*.py"))
        return self.folder / f"onnx-{fingerprint(*sources, sizes=self.sizes)}"

    def prepare(self) -> None:
        workload = WORKLOADS[self.name]

        def stored(a: np.ndarray) -> np.ndarray:
            return np.array(a, workload.floats if a.dtype.kind == "f" else a.dtype, order="C")

        inputs, expected = workload.make(Random(), **self.sizes)
        self.folder.mkdir(parents=True, exist_ok=True)
        save_file({name: stored(a) for name, a in inputs.items()}, self.folder / "inputs.safetensors")
        if workload.add_files:
            workload.add_files(self.folder)
        save_outputs([stored(a) for a in expected], self.folder / "partial")
        (self.folder / "partial").replace(self.folder / "expected.safetensors")

    def inputs(self, *names: str) -> list[np.ndarray]:
        with safe_open(self.folder / "inputs.safetensors", "numpy") as file:
            return [_aligned(file.get_tensor(name)) for name in names]

    def calls(self) -> list[list[np.ndarray]]:
        """The inputs of each call of an imported model."""
        with safe_open(self.folder / "inputs.safetensors", "numpy") as file:
            names = file.keys()
        count = self.sizes.get("calls", 1)
        return [self.inputs(*(f"{c}.{p}" for p in range(len(names) // count))) for c in range(count)]

    def parameters(self) -> dict[str, np.ndarray]:
        """What a training workload learns."""
        arrays = load_file(self.folder / "inputs.safetensors")
        return {name: _aligned(a) for name, a in arrays.items() if name not in ("x", "y")}

    def check(self, got: Outputs) -> float | None:
        """Raise `Wrong` unless `got` is a correct answer. Gives its error, if the workload rounds."""
        expected = load_outputs(self.folder / "expected.safetensors")
        require(len(got) == len(expected), f"{len(got)} outputs, expected {len(expected)}")
        for g, e in zip(got, expected):
            require(g.shape == e.shape, f"shape {g.shape}, expected {e.shape}")
        try:
            return WORKLOADS[self.name].check(got, expected, self.inputs)
        except IndexError as error:
            raise base.Wrong(str(error)) from None


def fingerprint(*sources: Path, sizes: Sizes) -> str:
    """Changes with the code, but not with its comments or layout."""
    code = [ast.dump(ast.parse(source.read_text())) for source in sources]
    return hashlib.sha256(json.dumps([sizes, code], sort_keys=True).encode()).hexdigest()[:10]


def save_outputs(outputs: Outputs, path: Path) -> None:
    save_file({str(i): np.asarray(a, order="C") for i, a in enumerate(outputs)}, path)


def load_outputs(path: Path) -> list[np.ndarray]:
    stored = load_file(path)
    return [stored[str(i)] for i in range(len(stored))]


def _aligned(a: np.ndarray) -> np.ndarray:
    """A 64-byte-aligned copy, so engines that borrow NumPy memory are not penalised."""
    raw = np.empty(a.nbytes + 64, np.uint8)
    out = raw[-raw.ctypes.data % 64 :][: a.nbytes].view(a.dtype).reshape(a.shape)
    out[...] = a
    return out
