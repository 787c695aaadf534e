"""The command line of `benches/run`."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from harness.peers import PEERS
from harness.workloads import GROUPS, WORKLOADS
from harness.workloads.base import Sizes

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tensor-peers"


def names_from(known: Iterable[str], groups: dict[str, list[str]]) -> Callable[[str], list[str]]:
    choices = {name: [name] for name in known} | groups

    def parse(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in choices]:
            raise argparse.ArgumentTypeError(f"unknown {unknown}; choose from {', '.join(choices)}")
        return list(dict.fromkeys(name for choice in text.split(",") for name in choices[choice]))

    return parse


def read_sizes(path: str) -> dict[str, Sizes]:
    try:
        overrides = json.loads(Path(path).read_text())
        for name, sizes in overrides.items():
            for key, value in sizes.items():
                if name not in WORKLOADS or key not in WORKLOADS[name].sizes:
                    raise ValueError(f"unknown size {name}.{key}")
                if type(value) is not int or value < 1:
                    raise ValueError(f"{name}.{key} must be a positive integer")
    except AttributeError:
        raise argparse.ArgumentTypeError('expected {"workload": {"size": value}}') from None
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return overrides


def read_rivals(path: str) -> dict[str, tuple[str, str]]:
    """Each workload's fastest other peer in an earlier run, and its formulation."""
    try:
        entries = json.loads(Path(path).read_text())["workloads"]
        return {
            name: (e["rival"], e["peers"][e["rival"]]["variant"]) for name, e in entries.items() if e["rival"]
        }
    except (AttributeError, KeyError, TypeError):
        raise argparse.ArgumentTypeError("expected a file written by --json") from None
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def parse() -> argparse.Namespace:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    parser = argparse.ArgumentParser("benches/run", description="Time Shapewise beside other CPU engines.")
    add = parser.add_argument
    add("--threads", type=int, default=cpus, metavar="N", help="CPUs and threads per peer (default: all)")
    add("--only", type=names_from(WORKLOADS, GROUPS), default="standard", metavar="a,b", help="workloads")
    add("--peers", type=names_from(PEERS, {}), default=PEERS, metavar="a,b", help="peers to run")
    add("--sizes", type=read_sizes, default={}, metavar="FILE.json", help="sizes to override")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("--seconds", type=float, default=1.0, metavar="S", help="timing per case (default: 1; 0 only checks)")
    add("--rounds", type=int, default=1, metavar="N", help="times to alternate with the fastest other peer")
    add("--rivals", type=read_rivals, default={}, metavar="FILE", help="skip peers that lost in this --json")
    add("--limits", action="store_true", help="compare with the machine's arithmetic rate and bandwidth")
    add("--cache", type=Path, default=CACHE, metavar="DIR", help="inputs, references and exported models")
    add("--profile", action="store_true", help="print the profile of each imported model")
    add("--verbose", action="store_true", help="show the peers' own output")
    steps = parser.add_mutually_exclusive_group()
    steps.add_argument("--build-only", action="store_true", help="build the peers and fill the cache")
    steps.add_argument("--no-build", action="store_true", help="run the Rust peers as they were last built")
    args = parser.parse_args()
    if not 1 <= args.threads <= cpus:
        parser.error(f"--threads must be between 1 and {cpus}")
    if args.rounds < 1 or not args.seconds >= 0:
        parser.error("--rounds must be at least 1, and --seconds at least 0")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"--json: there is no folder {args.json.parent}")
    return args
