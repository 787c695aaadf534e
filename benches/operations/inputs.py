"""The values of arguments. Each is a view of a vector in a file, which Shapewise's worker reads too."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from .arguments import ARGUMENTS, SIZES
from .cases import Case

DTYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "i32": "i4", "i64": "i8", "u8": "u1", "bool": "?"}


def sizes(size: int) -> dict[str, int]:
    return dict(zip("ABC", SIZES[size]), N=size, SIDE=math.isqrt(size))


@dataclass(frozen=True)
class Input:
    file: Path
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements

    def array(self) -> np.ndarray:
        pool = _load(self.file)
        return np.lib.stride_tricks.as_strided(pool, self.shape, [s * pool.itemsize for s in self.strides])


_load = lru_cache(6)(np.load)


def _values(kind: str, shape: tuple[int, ...], dtype: str, size: int, seed: int) -> np.ndarray:
    """Enough for every layout."""
    rng, count, is_float = np.random.default_rng(seed), 2 * math.prod(shape), dtype.startswith("f")
    if kind == "normal":
        return rng.standard_normal(count) * (1 if is_float else 1000)
    if kind == "positive":
        return rng.uniform(0.5, 1.5, count) if is_float else rng.integers(1, 10, count)
    if bounds := {"unit": (-1, 1), "large": (1, 20), "ratios": (0.9999, 1.0001)}.get(kind):
        return rng.uniform(*bounds, count)
    if kind == "holes":
        return np.where(rng.random(count) < 0.01, np.nan, rng.standard_normal(count))
    if kind == "rising":  # and stays so if every other one is taken
        return np.sort(rng.uniform(-3, 9, count))
    if kind == "permutation":
        return np.tile(rng.permutation(count // 2), 2)
    if kind in ("rare", "usual"):  # so that lanes differ in whether they have any, or all
        return (rng.integers(0, shape[-1], count) == 0) ^ (kind == "usual")
    if kind == "definite":
        roots = rng.standard_normal(shape)
        return (roots @ roots.mT + shape[-1] * np.eye(shape[-1])).ravel()
    if kind == "boxes":
        corners = rng.uniform(0, 100, (shape[0], 2))
        return np.hstack([corners, corners + rng.uniform(1, 50, corners.shape)]).ravel()
    return rng.integers(0, eval(kind, sizes(size)), count)


def _strides(shape: tuple[int, ...], layout: str) -> tuple[int, ...]:
    if layout == "transposed":
        return tuple(math.prod(shape[:axis]) for axis in range(len(shape)))
    step = 2 if layout == "stepped" else 1
    return tuple(step * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def inputs(case: Case, size: int, layout: str, folder: Path) -> dict[str, Input]:
    found: dict[str, Input] = {}
    for name in case.arguments:
        argument = ARGUMENTS[name]
        shape, dtype = eval(f"({argument.axes},)", sizes(size)), argument.dtype or case.dtype
        file = folder / f"{name}-{dtype}-{'x'.join(map(str, shape))}.npy"
        if not file.exists():
            values = _values(argument.values, shape, dtype, size, zlib.crc32(name.encode()))
            np.save(file, values.astype(np.int64 if dtype == "u8" else values.dtype).astype(DTYPES[dtype]))
        found[name] = Input(file, shape, _strides(shape, "dense" if found else layout))
    return found
