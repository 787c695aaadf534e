"""The process of a Python peer: `python -m harness.worker PEER THREADS`.

It answers each line of JSON on its input with one line, as `worker/src/lib.rs` does for Rust peers.
The peer `prepare` writes inputs and references, and `export` writes ONNX files.
"""

from __future__ import annotations

import ctypes
import gc
import importlib
import json
import os
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from harness.engines import Case
from harness.job import Job, save_outputs
from harness.peers import PYTHON_PEERS

Message = dict[str, Any]


def measure(run: Callable[[], Any], timing: Message) -> list[float]:
    """Samples of seconds per call, after a warm-up that also picks the group size."""
    clock, calls = time.perf_counter, 0
    start = clock()
    while calls < 2 or clock() - start < timing["warm_up"]:
        run()
        calls += 1
    group = max(1, round(timing["min_sample"] * calls / (clock() - start)))
    samples: list[float] = []
    end = clock() + timing["seconds"]
    gc.disable()
    try:
        while len(samples) < timing["min_samples"] or clock() < end:
            start = clock()
            for _ in range(group):
                run()
            samples.append((clock() - start) / group)
    finally:
        gc.enable()
    return samples


def peak_memory() -> int | None:
    if sys.platform != "linux":
        return None
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def reset_peak_memory() -> None:
    """Hand back what earlier workloads have freed, so that it does not count against the next."""
    gc.collect()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")


@cache
def load_engine(name: str, compiled: bool, threads: int) -> ModuleType:
    engine = importlib.import_module(f"harness.engines.with_{name}")
    engine.setup(threads, compiled)
    return engine


def formulations(engine: ModuleType, compiled: bool, job: Job, variant: str | None) -> Iterable[Case]:
    if hasattr(engine, "any_workload"):
        return engine.any_workload(job, variant)
    if not hasattr(engine, job.function) or compiled and job.name in getattr(engine, "COMPILED_SKIPS", ()):
        return ()
    return (case for case in getattr(engine, job.function)(job) if variant in (None, case.variant))


def run_cases(peer: str, threads: int, job: Job, request: Message) -> Message:
    name, compiled = PYTHON_PEERS[peer]
    engine = load_engine(name, compiled, threads)
    reset_peak_memory()
    base = peak_memory()
    cases: list[Message] = []
    start = time.perf_counter()
    for case in formulations(engine, compiled, job, request["variant"]):
        probed = case.probe() if case.probe else None
        case.run()  # compiles
        first_result = time.perf_counter() - start
        if not job.is_imported:  # loading is a part of those
            reset_peak_memory()
        samples = measure(case.run, request["timing"]) if request["timing"] else []
        peak, path = peak_memory(), Path(request["scratch"]) / f"{len(cases)}.safetensors"
        output = probed if case.probe else case.run()
        save_outputs(
            [np.asarray(a) for a in (output if isinstance(output, list | tuple) else [output])], path
        )
        figures = {"samples": samples, "peak_memory": peak, "first_result": first_result}
        cases.append({"variant": case.variant, "outputs": str(path), **figures})
        start = time.perf_counter()
    return {"cases": cases, "base_memory": base}


def answer(peer: str, threads: int, request: Message) -> Message:
    job = Job(request["name"], request["sizes"], Path(request["folder"]))
    if peer == "prepare":
        job.prepare()
    elif peer == "export":
        from harness.engines.onnx_graphs import export

        export(job)
    else:
        return run_cases(peer, threads, job, request)
    return {"cases": []}


def main(peer: str, threads: int) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever an engine prints must not be taken for a reply
    for line in sys.stdin:
        try:
            reply = answer(peer, threads, json.loads(line))
        except ModuleNotFoundError as error:
            reply = {"status": "missing", "detail": str(error)}
        except Exception as error:
            traceback.print_exc()
            reply = {"status": "error", "detail": f"{type(error).__name__}: {error}"}
        reset_peak_memory()  # this process now idles while others are timed
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
