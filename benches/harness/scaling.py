"""`benches/run scaling`: the speed-up that Shapewise's tasks allow on simulated cores."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from harness import options, peers
from harness.job import Job
from harness.runner import Runner
from harness.workloads import GROUPS, WORKLOADS

# The speed of each core. The calling thread has the first.
MACHINES = {"16 cores": [1.0] * 16, "64 cores": [1.0] * 64, "8 + 8 at half speed": [1.0] * 8 + [0.5] * 8}
DEFAULT_WORKLOADS = "matmul,attention,minilm_16x128,resnet18,transformer_train_step"


def speed_ups(runner: Runner, job: Job) -> list[str]:
    """A table cell for each machine. It exits if a run fails, or if its bits are not those of one core."""

    def run(cores: list[float], variant: str | None = None) -> tuple[float, str, str]:
        result = runner.run(peers.SHAPEWISE, job, variant, cores)
        if result["status"] != "ok":
            sys.exit(f"{job.name} on {len(cores)} cores: {result.get('detail', result['status'])}")
        return result["median"], result["variant"], result["digest"]

    alone, variant, bits = run([1.0])
    cells = []
    for machine, cores in MACHINES.items():
        seconds, _, digest = run(cores, variant)
        if digest != bits:
            sys.exit(f"{job.name} gives other bits on {machine} than on one")
        cells.append(f"{alone / seconds:.1f}x")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser("benches/run scaling", description=__doc__)
    add = parser.add_argument
    add("--only", type=options.names_from(WORKLOADS, GROUPS), default=DEFAULT_WORKLOADS, metavar="a,b")
    add("--sizes", type=options.read_sizes, default={}, metavar="FILE.json", help="sizes to override")
    add("--seconds", type=float, default=1.0, metavar="S", help="timing for each machine (default: 1)")
    add("--cache", type=Path, default=options.CACHE, metavar="DIR", help="inputs and references")
    add("--no-build", action="store_true", help="run Shapewise as it was last built")
    args = parser.parse_args()
    if not args.no_build and not peers.build(peers.SHAPEWISE, "simulation"):
        sys.exit(1)
    runner = Runner(threads=1, seconds=args.seconds, verbose=False)
    try:
        print(f"| Workload | {' | '.join(MACHINES)} |\n|---|{'--:|' * len(MACHINES)}")
        for name in args.only:
            job = Job.locate(name, WORKLOADS[name].sizes | args.sizes.get(name, {}), args.cache)
            if failure := runner.prepare(job, onnx=False):
                sys.exit(f"{name}: {failure['detail']}")
            print(f"| `{name}` | {' | '.join(speed_ups(runner, job))} |", flush=True)
    finally:
        runner.stop()


if __name__ == "__main__":
    main()
