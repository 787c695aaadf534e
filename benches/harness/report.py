"""The results as text."""

from __future__ import annotations

import sys
from typing import Any

from harness.compare import RATIO_CAP, Entry
from harness.peers import SHAPEWISE
from harness.runner import Result
from harness.workloads import WORKLOADS

Document = dict[str, Any]  # what --json writes


def duration(seconds: float) -> str:
    unit, scale = ("ns", 1e9) if seconds < 1e-6 else ("us", 1e6) if seconds < 1e-3 else ("ms", 1e3)
    return f"{float(format(seconds * scale, '.3g')):g} {unit}"


def cell(result: Result | None) -> str:
    if result is None or result["status"] == "n/a":
        return "-"
    return duration(result["median"]) if result["status"] == "ok" else result["status"]


def ratio(entry: Entry) -> str:
    return f"{entry['ratio']:.2f}x" if entry["ratio"] else "-"


def fraction(entry: Entry, peer: str | None) -> str:
    """How near a peer comes to the limit that binds the workload."""
    result = entry["peers"].get(peer, {})
    if "bound" not in entry or "median" not in result:
        return "-"
    return f"{entry['bound']['seconds'] / result['median']:.0%}"


def footprint(result: Result) -> str:
    """The memory is what the process came to hold beyond its engine's libraries and any Python."""
    memory = (result["peak_memory"] or 0) - (result["base_memory"] or 0)
    return f"{duration(result['first_result'])}, {memory / 1e6:.0f} MB, {result['binary_size'] / 1e6:.1f} MB"


def mean_lines(document: Document) -> list[str]:
    return [
        f"{group}: {m['mean']:.2f}x over {m['count']} of {m['of']} workloads, lowest {m['lowest']:.2f}x"
        for group, m in document["means"].items()
    ]


def print_report(document: Document, peers: list[str]) -> None:
    entries: dict[str, Entry] = document["workloads"]
    peers = [peer for peer in peers if any(peer in entry["peers"] for entry in entries.values())]
    columns = {"workload": list(entries)}
    columns |= {peer: [cell(e["peers"].get(peer)) for e in entries.values()] for peer in peers}
    columns["fastest"] = [e["fastest"] or "-" for e in entries.values()]
    if SHAPEWISE in peers:
        columns["ratio"] = [ratio(e) for e in entries.values()]
    if any(len(e["ratios"]) > 1 for e in entries.values()):
        columns["rounds"] = [" ".join(f"{r:.2f}" for r in e["ratios"]) for e in entries.values()]
    if "limits" in document:
        columns["limit"] = [e.get("bound", {}).get("limit", "-") for e in entries.values()]
        columns["rival at"] = [fraction(e, e["rival"]) for e in entries.values()]
        columns["shapewise at"] = [fraction(e, SHAPEWISE) for e in entries.values()]
    widths = [max(map(len, [title, *cells])) for title, cells in columns.items()]
    for name, *cells in [list(columns), *zip(*columns.values())]:
        print(name.ljust(widths[0]), *(c.rjust(w) for c, w in zip(cells, widths[1:])), sep="  ")
    if lines := mean_lines(document):
        print(f"\nGeometric means of the ratios, each capped at {RATIO_CAP:g}x", *lines, sep="\n  ")
    for name, entry in entries.items():
        rounded = {peer: r for peer, r in entry["peers"].items() if r.get("error") is not None}
        if figures := [
            f"{p} {r['error']:.3g}, {(r['peak_memory'] or 0) / 1e6:.0f} MB" for p, r in rounded.items()
        ]:
            print(f"{name}, error and peak memory: {'; '.join(figures)}")
        if WORKLOADS[name].is_imported:
            timed = [f"{peer} {footprint(r)}" for peer, r in entry["peers"].items() if "median" in r]
            print(f"{name}, first result, peak memory and binary: {'; '.join(timed)}")
        for peer, result in entry["peers"].items():
            if "detail" in result:
                print(f"{name}, {peer}: {' '.join(result['detail'].split())[:400]}", file=sys.stderr)
            elif peer == SHAPEWISE and len(result.get("variants", ())) > 1:
                times = (f"{variant} {duration(r['median'])}" for variant, r in result["variants"].items())
                print(f"{name}, {peer}: {', '.join(times)}")
