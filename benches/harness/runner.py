"""Asks peers to run jobs, checks their answers and sums up their samples."""

from __future__ import annotations

import hashlib
import json
import select
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import peers
from harness.job import Job, load_outputs
from harness.workloads.base import CHECKED_STEPS, Wrong

Result = dict[str, Any]

TIMING = {"warm_up": 0.25, "min_sample": 1e-3, "min_samples": 5}  # shorter calls are timed in groups
LIMIT_SECONDS = 300


@dataclass
class Runner:
    """Python peers are slow to start, so each keeps its process. A Rust peer gets one for each job."""

    threads: int
    seconds: float
    verbose: bool
    processes: dict[str, subprocess.Popen[str]] = field(default_factory=dict)

    def prepare(self, job: Job, onnx: bool) -> Result | None:
        """Fill the cache for a job. Gives the failure, if there is one."""
        for step, done in ("prepare", job.prepared), ("export", not onnx or job.onnx_folder.exists()):
            if not done and "status" in (reply := self._ask(step, job)):
                return reply | {"detail": f"could not {step}: {reply['detail']}"}
        return None

    def run(self, peer: str, job: Job, variant: str | None = None, cores: Sequence[float] = ()) -> Result:
        """Time and check each formulation, or one, and report the fastest. One wrong answer fails all.

        `cores` has the speed of each core to simulate, if any.
        """
        program = job.name if peer == peers.SHAPEWISE and job.is_imported else peer
        with tempfile.TemporaryDirectory() as scratch:
            timing = TIMING | {"seconds": self.seconds} if self.seconds else None
            onnx = str(job.onnx_folder) if peer in peers.ONNX_READERS else None
            reply = self._ask(
                program, job, variant=variant, timing=timing, scratch=scratch, onnx=onnx, cores=cores
            )
            if "status" in reply:
                return reply
            for case in reply["cases"]:
                case["digest"] = hashlib.sha256(Path(case["outputs"]).read_bytes()).hexdigest()[:16]
                try:
                    case["error"] = job.check(load_outputs(Path(case["outputs"])))
                except Wrong as error:
                    return {"status": "wrong", "detail": f"{case['variant']}: {error}"}
        if not reply["cases"]:
            return {"status": "n/a"}
        if not self.seconds:
            return {"status": "checked"}
        variants = {case["variant"]: _summary(case) for case in reply["cases"]}
        best = min(variants, key=lambda name: variants[name]["median"])
        memory = {"base_memory": reply["base_memory"], "binary_size": peers.binary_size(program)}
        return {"status": "ok", "variant": best, **variants[best], **memory, "variants": variants}

    def stop(self, *names: str) -> None:
        """End the processes of these peers, or of all."""
        for name in names or list(self.processes):
            if process := self.processes.pop(name, None):
                process.kill()
                process.communicate()

    def _ask(self, peer: str, job: Job, **options: Any) -> Result:
        if peers.is_rust(peer) and not peers.executable(peer).exists():
            return {"status": "missing", "detail": f"{peers.executable(peer)} is not built"}
        if peer not in self.processes:
            self.processes[peer] = subprocess.Popen(
                peers.command(peer, self.threads),
                env=peers.environment(self.threads),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if self.verbose or peer in peers.OURS else subprocess.DEVNULL,
                text=True,
            )
        process = self.processes[peer]
        assert process.stdin and process.stdout
        request = {"name": job.name, "function": job.function, "sizes": job.sizes, "folder": str(job.folder)}
        print(
            json.dumps(request | options | {"checked_steps": CHECKED_STEPS}), file=process.stdin, flush=True
        )
        if not select.select([process.stdout], [], [], LIMIT_SECONDS)[0]:
            self.stop(peer)
            return {"status": "timeout", "detail": f"no answer in {LIMIT_SECONDS} s"}
        line = process.stdout.readline()
        reply = (
            json.loads(line) if line else {"status": "error", "detail": f"ended with code {process.wait()}"}
        )
        # An imported model gets a fresh process from every peer, for its memory and its first result.
        if not line or peers.is_rust(peer) or job.is_imported:
            self.stop(peer)
        return reply


def _summary(case: Result) -> Result:
    samples, n = sorted(case["samples"]), len(case["samples"])
    spread = {"p10": samples[n // 10], "p90": samples[n * 9 // 10], "samples": n}
    copied = {key: case[key] for key in ("peak_memory", "first_result", "digest", "error")}
    return {"median": statistics.median(samples), **spread, **copied}
