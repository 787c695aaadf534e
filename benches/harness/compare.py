"""Shapewise against the fastest other peer: ratios, their means, and fractions of the machine's limits."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from typing import Any

from harness.peers import SHAPEWISE
from harness.runner import Result
from harness.workloads import GROUPS
from harness.workloads.costs import Cost

Row = dict[str, Result]  # by peer
Entry = dict[str, Any]  # what the JSON holds for one workload

RATIO_CAP = 4.0  # so that no one workload buys a mean
AVERAGED = (
    "large",
    "models",
    "programs",
    "training",
    "loops",
    "llama",
    "imported",
    "imported_bf16",
    "imported_q8",
)


def fastest(row: Row, but: str | None = None) -> str | None:
    timed = [peer for peer in row if row[peer]["status"] == "ok" and peer != but]
    return min(timed, key=lambda peer: row[peer]["median"], default=None)


def compare(row: Row, rounds: int, run: Callable[[str, str], Result]) -> Entry:
    """`row` is the first round. In each further one, Shapewise and its rival run their best formulations.

    The ratio is the median of the rounds' ratios, and each of the two keeps its median round.
    """
    rival = fastest(row, but=SHAPEWISE)
    ratios = []
    if rival and row.get(SHAPEWISE, {}).get("status") == "ok":
        theirs, ours = [row[rival]], [row[SHAPEWISE]]
        for _ in range(rounds - 1):
            for peer, results in (rival, theirs), (SHAPEWISE, ours):
                results.append(run(peer, row[peer]["variant"]))
                if results[-1]["status"] != "ok":
                    return compare(row | {peer: results[-1]}, rounds, run)
        ratios = [a["median"] / b["median"] for a, b in zip(theirs, ours)]
        row = row | {rival: _median_round(theirs), SHAPEWISE: _median_round(ours)}
    ratio = statistics.median(ratios) if ratios else None
    return {"fastest": fastest(row), "rival": rival, "ratio": ratio, "ratios": ratios, "peers": row}


def _median_round(results: list[Result]) -> Result:
    middle = sorted(results, key=lambda result: result["median"])[len(results) // 2]
    return middle | {"variants": results[0]["variants"] | middle["variants"]}


def means(workloads: dict[str, Entry]) -> dict[str, dict[str, float]]:
    """For each group, the geometric mean of the capped ratios that there are, and how many those are."""
    found = {}
    for group in AVERAGED:
        if ratios := [r for name in GROUPS[group] if (r := workloads.get(name, {}).get("ratio"))]:
            mean = statistics.geometric_mean(min(ratio, RATIO_CAP) for ratio in ratios)
            found[group] = {
                "mean": mean,
                "lowest": min(ratios),
                "count": len(ratios),
                "of": len(GROUPS[group]),
            }
    return found


def bound(cost: Cost, limits: dict[str, Any]) -> dict[str, Any]:
    """The least time that the machine's limits allow, and which of them sets it."""
    fitting = [level for level in limits["bandwidth"] if level["bytes"] <= cost.bytes / cost.passes]
    level = fitting[-1] if fitting else limits["bandwidth"][0]
    seconds = {
        "arithmetic": cost.operations / limits["operations"][cost.floats],
        "bandwidth": cost.bytes / max(level["read"], level["copy"]),
    }
    limit = max(seconds, key=lambda name: seconds[name])
    return {"operations": cost.operations, "bytes": cost.bytes, "limit": limit, "seconds": seconds[limit]}
