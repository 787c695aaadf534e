"""Builds Shapewise's side of the imported workloads: one program for each, around the importer's output."""

from __future__ import annotations

import json
import shutil
import subprocess
from pathlib import Path

from harness import peers
from harness.job import Job

MANIFEST = """[package]
name = "peer-imported"
edition = "2024"

[workspace]

[features]
profile = ["shapewise/profile"]

[dependencies]
serde_json = "1"
shapewise = {{ path = {runtime} }}
worker = {{ path = {worker} }}
"""

PROGRAM = """#[path = "../../{name}/model.rs"]
mod model;
#[allow(dead_code)]
#[path = {tensors}]
mod tensors;

use shapewise::prelude::*;
use tensors::input;

fn main() -> worker::Result<()> {{
    worker::serve_with(|job| {{
        let mut calls: Vec<({types})> = Vec::new();
        for call in 0..job.calls() {{
            calls.push(({reads}));
        }}
        let weights = concat!(env!("CARGO_MANIFEST_DIR"), "/{name}/model.safetensors");
        let model = model::Model::from_safetensors(weights)?;
        {generator}
        let mut run = || calls.iter().map(|call| model.forward({arguments})).collect::<Result<Vec<_>, _>>();
        job.time("default", &mut run)?;
        #[cfg(feature = "profile")]
        eprintln!("{{}}", shapewise::profile(|| (0..10).try_for_each(|_| run().map(drop))).1);
        Ok(())
    }})
}}
"""
GENERATOR = (
    "let rng = &mut <shapewise::rand::rngs::StdRng as shapewise::rand::SeedableRng>::seed_from_u64(0);"
)


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)


def _write(path: Path, text: str) -> None:
    """Leaves an equal file alone, so that cargo does not build it again."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def _program(job: Job, signature: str) -> str:
    arrays, is_random = job.calls()[0], "rng: &mut Rng" in signature
    types = (f"Tensor<{a.dtype.kind}{8 * a.itemsize}, shape![{', '.join('?' * a.ndim)}]>," for a in arrays)
    return PROGRAM.format(
        name=job.name,
        tensors=_quoted(peers.ROOT / "peers/shapewise/src/tensors.rs"),
        types=" ".join(types),
        reads=" ".join(f'input(job, &format!("{{call}}.{at}"))?,' for at in range(len(arrays))),
        generator=GENERATOR * is_random,
        arguments=", ".join(["rng"] * is_random + [f"&call.{at}" for at in range(len(arrays))]),
    )


def build(jobs: list[Job], profiles: bool) -> bool:
    if not jobs:
        return True
    target, repository = peers.target_folder(peers.SHAPEWISE), peers.ROOT.parent
    package, cargo = target / "imported", ["cargo", "build", "--target-dir", str(target)]
    if subprocess.run([*cargo, "--package", "shapewise-cli"], cwd=repository).returncode:
        return False
    paths = {"runtime": _quoted(repository / "runtime"), "worker": _quoted(peers.ROOT / "worker")}
    _write(package / "Cargo.toml", MANIFEST.format(**paths))
    if not (package / "Cargo.lock").exists():
        shutil.copy(peers.ROOT / "Cargo.lock", package)
    for job in jobs:
        draft = package / "draft"
        program, model = str(target / "debug/shapewise"), str(job.folder / "model.onnx")
        command = [program, "import", model, "--out", str(draft), "--force"]
        done = subprocess.run([*command, "--precision", job.precision], stdout=subprocess.PIPE, text=True)
        if done.returncode:
            return False
        _write(package / job.name / "model.rs", (draft / "model.rs").read_text())
        (draft / "model.safetensors").replace(package / job.name / "model.safetensors")
        _write(package / f"src/bin/{job.name}.rs", _program(job, done.stdout))
    options = ["--release", *(f"--bin={job.name}" for job in jobs), *["--features=profile"] * profiles]
    return subprocess.run(cargo + options, cwd=package).returncode == 0
