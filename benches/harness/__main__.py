"""Builds the peers, fills the cache, then times one workload after another."""

from __future__ import annotations

import json
import os
import platform
import re
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from harness import imported, options, peers
from harness.compare import Entry, bound, compare, means
from harness.job import Job
from harness.report import Document, print_report
from harness.runner import Result, Runner
from harness.workloads import GROUPS, WORKLOADS
from harness.workloads.costs import cost
from harness.workloads.onnx_costs import onnx_cost

Plan = dict[str, str | None]  # peer -> its one formulation to run, or None for all

FAILURES = {"wrong", "error"}


def plan(name: str, args: Namespace) -> Plan:
    rival, variant = args.rivals.get(name, (None, None))
    if rival not in args.peers:
        able = peers.ONNX_READERS if WORKLOADS[name].precision != "bf16" else {"openvino"}
        is_imported = WORKLOADS[name].is_imported
        return {peer: None for peer in args.peers if not is_imported or peer in {*able, peers.SHAPEWISE}}
    return {rival: variant} | {peer: None for peer in args.peers if peer == peers.SHAPEWISE}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    return names[0] if names else platform.machine()


def time_job(runner: Runner, job: Job, chosen: Plan, failure: Result | None, rounds: int) -> Entry:
    print(f"running {job.name}", file=sys.stderr)
    row = {peer: failure or runner.run(peer, job, variant) for peer, variant in chosen.items()}
    return {"sizes": job.sizes} | compare(row, rounds, lambda peer, variant: runner.run(peer, job, variant))


def benchmark(runner: Runner, args: Namespace) -> int:
    jobs = [Job.locate(n, WORKLOADS[n].sizes | args.sizes.get(n, {}), args.cache) for n in args.only]
    plans = {job.name: plan(job.name, args) for job in jobs}
    programs = [peer for peer in peers.RUST_PEERS if any(peer in chosen for chosen in plans.values())]
    if peers.SHAPEWISE in programs and all(job.is_imported for job in jobs):
        programs.remove(peers.SHAPEWISE)
    if not args.no_build and not all(map(peers.build, programs + ["limits"] * args.limits)):
        return 1
    failures = {
        job.name: runner.prepare(job, onnx=bool(peers.ONNX_READERS & set(plans[job.name]))) for job in jobs
    }
    runner.stop()
    ours = [
        job for job in jobs if job.is_imported and peers.SHAPEWISE in args.peers and not failures[job.name]
    ]
    if not args.no_build and not imported.build(ours, args.profile):
        return 1
    if args.build_only:
        lines = [f"{name}: {failure['detail']}" for name, failure in failures.items() if failure]
        sys.exit("\n".join(lines) or None)

    if hasattr(os, "sched_setaffinity"):  # every peer inherits it
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    document: Document = {"threads": args.threads, "processor": processor(), "versions": peers.versions()}
    if args.limits:
        if not peers.executable("limits").exists():
            sys.exit(f"{peers.executable('limits')} is not built")
        document["limits"] = json.loads(
            subprocess.check_output([peers.executable("limits"), str(args.threads)])
        )
    entries = {
        job.name: time_job(runner, job, plans[job.name], failures[job.name], args.rounds) for job in jobs
    }
    if args.limits:
        # A loop is bound by the latency of its own steps, which these limits do not cover.
        for job in (job for job in jobs if job.name not in GROUPS["loops"]):
            least = (
                onnx_cost(job.folder / "model.onnx", job.calls())
                if job.is_imported
                else cost(job.function, job.sizes)
            )
            entries[job.name]["bound"] = bound(least, document["limits"])
    document |= {"workloads": entries, "means": means(entries)}
    print_report(document, args.peers)
    if args.json:
        args.json.write_text(json.dumps(document, indent=1) + "\n")
    return int(any(r["status"] in FAILURES for entry in entries.values() for r in entry["peers"].values()))


def main() -> int:
    args = options.parse()
    runner = Runner(args.threads, args.seconds, args.verbose)
    try:
        return benchmark(runner, args)
    finally:
        runner.stop()


if __name__ == "__main__":
    sys.exit(main())
