"""Times every operation beside NumPy and PyTorch."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import peers

from .arguments import LAYOUTS, SIZES
from .cases import CASES, Case
from .engines import Outcome, Worker, run_peer
from .generate import missing
from .inputs import inputs, sizes
from .report import Row, agree, summary


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("run operations", description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the start of a case's name")
    parser.add_argument("--sizes", nargs="+", type=int, choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    parser.add_argument("--peers", nargs="+", choices=["numpy", "torch"], default=["numpy", "torch"])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--reuse", action="store_true", help="take the peers' times from earlier runs")
    parser.add_argument("--no-build", action="store_true", help="time without running cargo")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/tensor-peers")
    return parser.parse_args()


def selected(options: argparse.Namespace) -> Iterator[tuple[Case, int, str]]:
    for size in options.sizes:
        for case in CASES:
            if re.match(options.only, case.name) and case.peers.keys() & set(options.peers):
                yield from ((case, size, layout) for layout in case.layouts if layout in options.layouts)


class Peers:
    """Runs the peers, and keeps each outcome in a file."""

    def __init__(self, file: Path, reuse: bool) -> None:
        lines = file.read_text().splitlines() if reuse and file.exists() else []
        self.kept: dict[str, Outcome] = dict(map(json.loads, lines))
        self.file = file

    def run(self, peer: str, text: str, case: Case, size: int, layout: str) -> Outcome:
        key = f"{peer} {text} {case.arguments} {case.dtype} {size} {layout}"
        if key not in self.kept:
            self.kept[key] = run_peer(peer, text, inputs(case, size, layout, self.file.parent), sizes(size))
            with self.file.open("a") as file:
                print(json.dumps([key, self.kept[key]]), file=file)
        return self.kept[key]


def main() -> int:
    options = parse()
    # Thread counts and the allocator's settings are read when a process starts.
    if os.environ != (environment := peers.environment(options.threads)):
        os.execve(sys.executable, [sys.executable, "-m", "operations", *sys.argv[1:]], environment)
    if absent := missing():
        sys.exit(f"operations without a case: {', '.join(sorted(absent))}")
    if not (options.no_build or peers.build(peers.OPERATIONS)):
        return 1
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    folder = options.cache / "operations"
    folder.mkdir(parents=True, exist_ok=True)
    worker = Worker(peers.executable(peers.OPERATIONS))
    others = Peers(folder / f"peers-{options.threads}.jsonl", options.reuse)
    rows, failures = [], []
    for case, size, layout in selected(options):
        ours = worker.run(case.name, inputs(case, size, layout, folder))
        texts = {peer: text for peer, text in case.peers.items() if peer in options.peers}
        theirs = {peer: others.run(peer, text, case, size, layout) for peer, text in texts.items()}
        oracles = (
            {"numpy": others.run("numpy", case.expected, case, size, layout)} if case.expected else theirs
        )
        if "error" in ours:
            failures.append(f"{case.name} {size} {layout}: {ours['error']}")
            continue
        if not any(agree(case, ours["results"], oracle["results"]) for oracle in oracles.values()):
            failures.append(f"{case.name} {size} {layout}: differs from {' and '.join(oracles)}")
        seconds = {engine: outcome["seconds"] for engine, outcome in ({"shapewise": ours} | theirs).items()}
        rows.append(Row(case, size, layout, seconds))
        print(rows[-1], flush=True)
    print(summary(rows), *failures, sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
