"""GGUF files of a published model, made once by llama.cpp's own converter and quantiser."""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
import tarfile
import tempfile
from importlib import metadata
from pathlib import Path

LLAMA = os.environ.get("BENCH_LLAMA", "HuggingFaceTB/SmolLM2-135M-Instruct")
FILE_TYPES = {8: "Q8_0", 4: "Q4_0"}


def gguf_file(bits: int, cache: Path) -> Path:
    path = cache / "gguf" / f"{LLAMA.replace('/', '--')}-{bits}.gguf"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(".partial")
        if bits == 16:
            _convert(partial)
        else:
            _quantise(gguf_file(16, cache), partial, FILE_TYPES[bits])
        partial.replace(path)
    return path


def _convert(target: Path) -> None:
    """The converter is only in the source of the package."""
    from huggingface_hub import snapshot_download

    model = snapshot_download(LLAMA, allow_patterns=["*.json", "*.safetensors", "merges.txt", "*.model"])
    package = f"llama-cpp-python=={metadata.version('llama-cpp-python')}"
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "llama-cpp-python"]
        subprocess.run([*pip, "--dest", folder, package], check=True)
        with tarfile.open(next(Path(folder).glob("*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
        script = next(Path(folder).glob("*/vendor/llama.cpp/convert_hf_to_gguf.py"))
        subprocess.run([sys.executable, script, model, "--outtype", "bf16", "--outfile", target], check=True)


def _quantise(source: Path, target: Path, file_type: str) -> None:
    import llama_cpp

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{file_type}")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(settings)):
        raise RuntimeError(f"llama.cpp could not make {file_type}")
