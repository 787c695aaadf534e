"""Imports some models, compiles them all in one package, and compares what they compute."""

from __future__ import annotations

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
WORK = ROOT / "target/onnx"
MODELS_IN_A_PROGRAM = 120

MANIFEST = """[package]
name = "imported"
edition = "2024"

[workspace]

[dependencies]
shapewise = {{ path = "{runtime}" }}

[profile.dev]
debug = false
"""

PROGRAM = """#![allow(unused_imports, dead_code)]
use shapewise::half::{{bf16, f16}};
use shapewise::prelude::*;
use shapewise::rand::{{SeedableRng, rngs::StdRng}};

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn read<T: Copy>(file: &str) -> Vec<T> {{
    let element = |bytes: &[u8]| unsafe {{ bytes.as_ptr().cast::<T>().read_unaligned() }};
    std::fs::read(file).unwrap().chunks_exact(size_of::<T>()).map(element).collect()
}}

fn write<T>(file: &str, shape: &[usize], all: &[T]) {{
    let bytes = unsafe {{ std::slice::from_raw_parts(all.as_ptr().cast::<u8>(), size_of_val(all)) }};
    std::fs::write(file, bytes).unwrap();
    std::fs::write(format!("{{file}}.shape"), format!("{{shape:?}}")).unwrap();
}}
{modules}
fn main() {{
    for (folder, run) in [{runs}] {{
        std::env::set_current_dir(folder).unwrap();
        match std::panic::catch_unwind(run) {{
            Ok(Ok(())) => {{}}
            Ok(Err(error)) => std::fs::write("error", error.to_string()).unwrap(),
            Err(_) => std::fs::write("error", "it panics").unwrap(),
        }}
    }}
}}
"""


@dataclass
class Case:
    name: str
    model: Path
    # The inputs and the expected outputs of each call.
    calls: list[tuple[list[np.ndarray], list[np.ndarray]]]
    options: list[str] = field(default_factory=list)
    signature: str = ""
    # Why it was not imported, or why it failed when it ran.
    refusal: str = ""
    failure: str = ""

    @property
    def folder(self) -> Path:
        return WORK / "cases" / self.name

    def results(self, call: int) -> list[np.ndarray]:
        found = []
        for at, expected in enumerate(self.calls[call][1]):
            file = self.folder / f"out{call}_{at}"
            sizes = file.with_suffix(".shape").read_text().strip("[]").split(",")
            found.append(np.fromfile(file, expected.dtype).reshape([int(n) for n in sizes if n]))
        return found


def _rust_type(array: np.ndarray) -> str:
    named = {"bool": "bool", "bfloat16": "bf16"}
    return named.get(array.dtype.name) or f"{array.dtype.kind}{8 * array.itemsize}"


def _module(index: int, case: Case) -> str:
    lines = ['let model = Model::from_safetensors("model.safetensors")?;']
    for call, (inputs, outputs) in enumerate(case.calls):
        arguments = ["&mut StdRng::seed_from_u64(0)"] * ("rng: &mut Rng" in case.signature)
        for at, array in enumerate(inputs):
            array.tofile(case.folder / f"in{call}_{at}")
            tensor = f"Tensor::<{_rust_type(array)}, shape![{', '.join('?' * array.ndim)}]>"
            arguments.append(f'&{tensor}::from_vec({list(array.shape)}, read("in{call}_{at}"))?')
        names = [f"y{at}" for at in range(len(outputs))]
        pattern = names[0] if len(names) == 1 else f"({', '.join(names)})"
        lines.append(f"let {pattern} = model.forward({', '.join(arguments)})?;")
        lines += [f'write("out{call}_{at}", &{y}.shape(), {y}.as_slice());' for at, y in enumerate(names)]
    return f"""
#[path = "{case.folder}/model.rs"] mod model{index};
fn run{index}() -> Outcome {{ use model{index}::Model; {" ".join(lines)} Ok(()) }}
"""


def _import(case: Case, command: Path, formats: bool) -> None:
    shutil.rmtree(case.folder, ignore_errors=True)
    arguments = [str(command), "import", str(case.model), "--out", str(case.folder), *case.options]
    environment = os.environ | ({} if formats else {"RUSTFMT": ""})
    done = subprocess.run(arguments, capture_output=True, text=True, env=environment)
    case.signature = done.stdout.strip()
    if done.returncode == 1:
        case.refusal = " ".join(done.stderr.split("`: ", 1)[-1].split())
    elif done.returncode:
        case.failure = f"the importer panics: {done.stderr}"


def import_all(cases: list[Case], formats: bool) -> None:
    subprocess.run(["cargo", "build", "--quiet", "--package", "shapewise-cli"], cwd=ROOT, check=True)
    command = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug/shapewise"
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda case: _import(case, command, formats), cases))


def run_all(cases: list[Case], in_release: bool) -> None:
    """Runs the cases that were imported. In release, each is a program of its own."""
    cases = [case for case in cases if not case.refusal and not case.failure]
    each = 1 if in_release else MODELS_IN_A_PROGRAM
    groups = [cases[at : at + each] for at in range(0, len(cases), each)]
    programs = {f"from_{group[0].name}": group for group in groups}
    shutil.rmtree(WORK / "src", ignore_errors=True)
    (WORK / "src/bin").mkdir(parents=True)
    (WORK / "Cargo.toml").write_text(MANIFEST.format(runtime=ROOT / "runtime"))
    shutil.copy(ROOT / "Cargo.lock", WORK)
    built = WORK / "target" / ("release" if in_release else "debug")
    for name, group in programs.items():
        modules = "".join(_module(index, case) for index, case in enumerate(group))
        runs = "".join(f'("{case.folder}", run{at} as fn() -> Outcome),' for at, case in enumerate(group))
        (WORK / f"src/bin/{name}.rs").write_text(PROGRAM.format(modules=modules, runs=runs))
        (built / name).unlink(missing_ok=True)
    build = ["cargo", "build", "--quiet", "--keep-going", "--target-dir", "target"]
    environment = os.environ | {"CARGO_INCREMENTAL": "0"}
    subprocess.run(build + ["--release"] * in_release, cwd=WORK, env=environment)
    for name, group in programs.items():
        has_run = (built / name).exists() and subprocess.run([built / name]).returncode == 0
        for case in group:
            error = case.folder / "error"
            if error.exists() or not has_run:
                case.failure = error.read_text() if has_run else "its program does not build or run"
