"""What a workload is made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]
Sizes = dict[str, int]
Problem = tuple[Arrays, list[np.ndarray]]  # inputs, expected outputs
Outputs = Sequence[np.ndarray]

LAYER_NORM_EPS = 1e-5
ADAM_LR, ADAM_B1, ADAM_B2, ADAM_EPS = 1e-3, 0.9, 0.999, 1e-8
CHECKED_STEPS = 5  # of a training workload: how many losses are compared
TOLERANCES = {"float32": 1e-4, "float64": 1e-9}  # of the largest expected magnitude


class Wrong(Exception):
    """An engine's answer is not correct."""


def require(condition: bool | np.bool_, message: str) -> None:
    if not condition:
        raise Wrong(message)


def check_close(got: Outputs, expected: Outputs, inputs: Callable[..., Outputs]) -> None:
    for g, e in zip(got, expected):
        if e.dtype.kind != "f":
            require(np.array_equal(g, e), "integer outputs differ")
            continue
        require(g.dtype == e.dtype, f"dtype {g.dtype}, expected {e.dtype}")
        error, scale = np.abs(g - e).max(initial=0), np.abs(e).max(initial=0)
        require(error <= TOLERANCES[e.dtype.name] * scale, f"error {error:.3g} at scale {scale:.3g}")


@dataclass(frozen=True)
class Workload:
    make: Callable[..., Problem]  # from a `Random` and the sizes; engines use the same name
    sizes: Sizes
    check: Callable[[Outputs, Outputs, Callable[..., Outputs]], float | None] = check_close
    add_files: Callable[[Path], None] | None = None  # beside the inputs
    floats: type = np.float32
    model: str = ""  # where the environment can choose it
    precision: str = "f32"  # that an imported model is given

    @property
    def is_imported(self) -> bool:
        return self.make.__name__ == "imported"


class Random:
    """Seeded inputs. Floats are f32 values held as f64, so references run in double precision."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)

    def normal(self, *shape: int, scale: float = 1.0) -> np.ndarray:
        return rounded(self.rng.standard_normal(shape) * scale)

    def uniform(self, low: float, high: float, *shape: int) -> np.ndarray:
        return rounded(self.rng.uniform(low, high, shape))

    def ints(self, end: int, *shape: int, dtype: type = np.int64) -> np.ndarray:
        return self.rng.integers(0, end, shape, dtype=dtype)

    def weight(self, inputs: int, outputs: int) -> np.ndarray:
        return self.normal(inputs, outputs, scale=inputs**-0.5)

    def layers(self, *widths: int) -> Arrays:
        """Weights w1[in, out], b1[out], w2, ..."""
        out = {}
        for i, (m, n) in enumerate(zip(widths, widths[1:]), 1):
            out[f"w{i}"], out[f"b{i}"] = self.weight(m, n), self.normal(n, scale=0.1)
        return out


def rounded(a: np.ndarray) -> np.ndarray:
    return a.astype(np.float32).astype(np.float64)


def softmax(z: np.ndarray, axis: int = -1) -> np.ndarray:
    e = np.exp(z - z.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)
