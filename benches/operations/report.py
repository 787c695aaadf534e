"""Checking results, and summing up ratios."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

import numpy as np

from .cases import EXEMPT, Case

CAP = 4.0
WORST = 15
# The results that are compared. Each library gives the vectors beside them signs of its own.
DEFINED = {"svd": slice(1, 2), "eigh": slice(0, 1)}


@dataclass(frozen=True)
class Row:
    case: Case
    size: int
    layout: str
    seconds: dict[str, float]

    @property
    def ratio(self) -> float:
        return (
            min(self.seconds[peer] for peer in self.seconds.keys() - {"shapewise"})
            / self.seconds["shapewise"]
        )

    def __str__(self) -> str:
        times = "  ".join(f"{engine} {1e6 * seconds:9.2f} us" for engine, seconds in self.seconds.items())
        return f"{self.case.name:32} {self.size:>8} {self.layout:10} {self.ratio:6.2f}x  {times}"


def agree(case: Case, ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> bool:
    if [result["shape"] for result in ours] != [result["shape"] for result in theirs]:
        return False
    for mine, other in list(zip(ours, theirs))[DEFINED.get(case.operation, slice(None))]:
        a, b = np.array(mine["elements"]), np.array(other["elements"])
        if "rng" in case.words:
            # Two samples of one distribution, unless their means or spreads are far apart.
            close = abs(a.mean() - b.mean()) < 0.6 * b.std() and 0.6 < a.std() / b.std() < 1.6
        elif b.dtype.kind == "f":
            tolerance = 1e-9 if case.dtype == "f64" else 1e-3 if "f16" in case.name else 2e-4
            close = np.allclose(a, b, tolerance, tolerance * np.median(abs(b)))
        else:
            close = np.array_equal(a, b)
        if not close:
            return False
    return True


def summary(rows: list[Row]) -> str:
    lines = [f"\nGeometric means, with ratios capped at {CAP:g}x:"]
    for size in sorted({row.size for row in rows}):
        groups = {"all": [row for row in rows if row.size == size]}
        for row in groups["all"]:
            groups.setdefault(row.layout, []).append(row)
        means = (
            f"{name} {geometric_mean(min(row.ratio, CAP) for row in group):.2f}x ({len(group)})"
            for name, group in groups.items()
        )
        lines.append(f"{size:>10}  {'  '.join(means)}")
    ranked = sorted((row for row in rows if row.case.operation not in EXEMPT), key=lambda row: row.ratio)
    lines.append(f"\nThe worst, without {', '.join(sorted(EXEMPT))}:")
    return "\n".join([*lines, *map(str, ranked[:WORST])])
