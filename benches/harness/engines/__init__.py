"""One module per engine.

A module has `setup(threads, compiled)`, and for each workload it can express, a generator of the
same name that takes a `Job` and yields one `Case` per formulation. An optional `COMPILED_SKIPS`
names the workloads that its compiled mode leaves out. One that runs whatever it is given has
`any_workload(job, variant)` instead of the generators.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from harness.workloads.base import CHECKED_STEPS


class Case(NamedTuple):
    run: Callable[[], Any]  # the timed call; returns only once its result is computed
    variant: str = "default"
    probe: Callable[[], Any] | None = None  # gives the output to check, if `run` does not


Cases = Iterator[Case]


def training(step: Callable[[], Any], variant: str = "default") -> Case:
    """A stateful step, checked by its first few losses."""
    return Case(step, variant, lambda: [step() for _ in range(CHECKED_STEPS)])
