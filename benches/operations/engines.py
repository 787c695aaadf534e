"""Running one case on each engine. Every engine gives its time and a sample of its results."""

from __future__ import annotations

import json
import math
import subprocess
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from . import formulas
from .inputs import Input

SAMPLE = 128  # elements of each result
ROUND = 0.0005  # seconds, at least
ROUNDS = 5
ENOUGH = 0.03  # seconds, after which no further round starts
PAUSE = 0.005  # seconds, in which an idle process must use almost no CPU

Outcome = dict[str, Any]


def sample(result: Any) -> dict[str, Any]:
    flat = np.ravel(result)
    count = min(SAMPLE, flat.size)
    positions = np.arange(count) * (flat.size - 1) // max(count - 1, 1)
    return {"shape": list(np.shape(result)), "elements": flat[positions].tolist()}


def best_time(call: Callable[[], object], first: float) -> float:
    """`first` is the time of the call that warmed it up."""
    best, spent = first, 0.0
    for _ in range(ROUNDS):
        if spent >= ENOUGH:
            break
        calls, start = max(1, math.ceil(ROUND / best)), time.perf_counter()
        for _ in range(calls):
            call()
        taken = time.perf_counter() - start
        best, spent = min(best, taken / calls), spent + taken
    return best


def settle() -> None:
    """A peer's threads spin for a while after its call, and would take cores from the next engine."""
    for _ in range(500):
        before = time.process_time()
        time.sleep(PAUSE)
        if time.process_time() - before < PAUSE / 10:
            return


@cache
def _torch() -> Any:
    import torch

    torch.set_grad_enabled(False)
    return torch


def run_peer(peer: str, text: str, inputs: dict[str, Input], sizes: dict[str, int]) -> Outcome:
    """A graph function's results are row-major and its own, so a peer's are copied if they are not."""
    arrays = {name: given.array() for name, given in inputs.items()}
    scope: dict[str, Any] = vars(formulas) | sizes | arrays | {"rng": np.random.default_rng(0)}
    if peer == "torch":
        scope |= {name: _torch().from_numpy(array) for name, array in arrays.items()}
        scope |= {"torch": _torch(), "F": _torch().nn.functional}
    settle()
    call, start = eval(f"lambda: {text}", scope), time.perf_counter()
    given = call()
    first = time.perf_counter() - start
    is_list = isinstance(given, list | tuple)
    results = [np.asarray(result) for result in (given if is_list else [given])]
    samples = [sample(result) for result in results]
    is_view = any(np.may_share_memory(result, array) for result in results for array in arrays.values())
    if is_view or not all(result.flags.c_contiguous for result in results):
        copy = ".clone(memory_format=torch.contiguous_format)" if peer == "torch" else ".copy('C')"
        text = f"[part{copy} for part in {text}]" if is_list else f"({text}){copy}"
        call, first = eval(f"lambda: {text}", scope), math.inf
    del given, results
    return {"seconds": best_time(call, first), "results": samples}


class Worker:
    """Shapewise, in the process that `peers/operations` builds."""

    def __init__(self, program: Path) -> None:
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def run(self, case: str, inputs: dict[str, Input]) -> Outcome:
        assert self.process.stdin and self.process.stdout
        arguments = [vars(given) | {"file": str(given.file)} for given in inputs.values()]
        method = {"sample": SAMPLE, "timing": [ROUND, ENOUGH], "rounds": ROUNDS}
        settle()
        print(json.dumps({"case": case, "arguments": arguments} | method), file=self.process.stdin)
        self.process.stdin.flush()
        outcome: Outcome = json.loads(self.process.stdout.readline())
        for result in outcome.get("results", []):
            result["elements"] = [_number(text) for text in result["elements"]]
        return outcome


def _number(text: str) -> float:
    if text in ("true", "false"):
        return text == "true"
    return int(text) if text.lstrip("-").isdigit() else float(text)
