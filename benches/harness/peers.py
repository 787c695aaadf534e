"""The peers: how each is built, and the command and environment that start it."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from harness.workloads import WORKLOADS

ROOT = Path(__file__).parent.parent
SHAPEWISE = "shapewise"
OPERATIONS = "peer-operations"
OURS = {SHAPEWISE, OPERATIONS, *(name for name in WORKLOADS if WORKLOADS[name].is_imported)}

# peer -> (module in engines/, compiled mode)
PYTHON_PEERS = {
    "numpy": ("numpy", False),
    "tensorflow": ("tensorflow", False),
    "tensorflow_xla": ("tensorflow", True),
    "jax": ("jax", False),
    "torch": ("torch", False),
    "torch_compile": ("torch", True),
    "onnxruntime": ("onnxruntime", False),
    "openvino": ("openvino", False),
    "llama_cpp": ("llama_cpp", False),
}
# peer -> the crate that it times
RUST_PEERS = {
    "ndarray": "ndarray",
    "nalgebra": "nalgebra",
    "candle": "candle-core",
    "burn": "burn",
    "tract": "tract-onnx",
    "rten": "rten",
    SHAPEWISE: "shapewise",
}
ONNX_READERS = {"onnxruntime", "openvino", "tract", "rten"}
PEERS = [*PYTHON_PEERS, *RUST_PEERS]

PACKAGES = "numpy tensorflow tensorflow-cpu jax jaxlib torch onnxruntime transformers timm".split()
PACKAGES += ["openvino", "llama-cpp-python"]
LIBRARIES = {
    "onnxruntime": r"libonnxruntime\.so",
    "openvino": r"lib(openvino|openvino_intel_cpu_plugin|openvino_onnx_frontend|tbb)\.so",
}
MALLOC = ["mmap_max=0", f"trim_threshold={2**32}", "arena_max=1"]
THREAD_SETTINGS = "OMP OPENBLAS MKL MATMUL RAYON RTEN CANDLE".split()


def _package(program: str) -> str:
    return f"peer-{program}" if program in RUST_PEERS else program


def target_folder(program: str) -> Path:
    shared = os.environ.get("BENCH_PEERS_TARGET_DIR") if program not in OURS else None
    return Path(shared or os.environ.get("CARGO_TARGET_DIR") or ROOT / "target").absolute()


def executable(program: str) -> Path:
    """Where a Rust peer, `limits`, or the program of an imported workload is built."""
    return target_folder(program) / "release" / _package(program)


def build(program: str, features: str = "") -> bool:
    """Shapewise is built as its users build it. The others may use all that this CPU has."""
    env = os.environ | {"CARGO_TARGET_DIR": str(target_folder(program))}
    if program not in OURS:
        env["RUSTFLAGS"] = "-C target-cpu=native"
    cargo = ["cargo", "build", "--release", "--package", _package(program), f"--features={features}"]
    return subprocess.run(cargo, cwd=ROOT, env=env).returncode == 0


def command(program: str, threads: int) -> list[str]:
    if is_rust(program):
        return [str(executable(program))]
    return [sys.executable, "-m", "harness.worker", program, str(threads)]


def is_rust(program: str) -> bool:
    return program in RUST_PEERS or program in OURS


def binary_size(program: str) -> int | None:
    """The bytes of a Rust program, or of the libraries that a program needs to run an ONNX file."""
    if is_rust(program):
        return executable(program).stat().st_size
    files = (metadata.files(program) or []) if program in LIBRARIES else []
    return sum(file.size or 0 for file in files if re.match(LIBRARIES[program], file.name)) or None


def environment(threads: int) -> dict[str, str]:
    env = os.environ | {f"{name}_NUM_THREADS": str(threads) for name in THREAD_SETTINGS}
    env["PYTHONPATH"] = os.pathsep.join(map(str, [ROOT, ROOT.parent / "scripts"]))
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":  # let OpenBLAS pick its best kernel
        env.pop(name, None)
    env.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # off by default on some CPUs
    # Have glibc keep freed memory, or engines without a pool page-fault on every large result.
    env.setdefault("GLIBC_TUNABLES", ":".join(f"glibc.malloc.{setting}" for setting in MALLOC))
    return env


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in PACKAGES:
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            pass
    crates = tomllib.loads((ROOT / "Cargo.lock").read_text())["package"]
    return found | {
        crate["name"]: crate["version"] for crate in crates if crate["name"] in RUST_PEERS.values()
    }
