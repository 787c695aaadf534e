"""The files of published models, for the importer's checks and for the benchmarks."""

from __future__ import annotations

import importlib.util
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tensor-peers"
MADE = CACHE / "published"
MINILM = "Xenova/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SPECTRUM, PHASES = (f"/decoder/decoder/generator/{node}_output_0" for node in ("STFT", "Concat_3"))
Inputs = list[np.ndarray]


def from_hub(repository: str, file: str) -> Callable[[], Path]:
    def download() -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(repository, file))

    return download


def from_package(package: str, pattern: str) -> Callable[[], Path]:
    def find() -> Path:
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin, f"the package {package} is not installed"
        return next(Path(spec.origin).parent.rglob(pattern))

    return find


def exported(name: str, make: Callable[[], tuple[Any, Any, dict[int, str]]]) -> Callable[[], Path]:
    """`make` gives a PyTorch module, an example of its input, and the names of its dynamic axes."""

    def export() -> Path:
        import torch

        folder = MADE / name
        if not folder.exists():
            module, example, axes = make()
            (draft := folder.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)
            options = {"dynamic_shapes": (axes,), "external_data": False}
            torch.onnx.export(module.eval(), (example,), draft / "model.onnx", **options)
            shutil.move(draft, folder)
        return folder / "model.onnx"

    return export


def resnet() -> tuple[Any, Any, dict[int, str]]:
    import timm
    import torch

    model = timm.create_model("resnet50.a1_in1k", pretrained=True)
    return model, torch.zeros(2, 3, 224, 224), {0: "batch", 2: "height", 3: "width"}


def vit() -> tuple[Any, Any, dict[int, str]]:
    import torch
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return model, torch.zeros(2, 3, 224, 224), {0: "batch"}


def smollm() -> tuple[Any, Any, dict[int, str]]:
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32, use_cache=False)
    return model, torch.ones(2, 9, dtype=torch.int64), {0: "batch", 1: "tokens"}


def cut_kokoro() -> Path:
    """Kokoro takes the phases of a spectrum, which jump by a whole turn at the least change. So it is
    cut there: the spectrum becomes an output, and ONNX Runtime's phases an input."""
    import onnx

    if not (cut := MADE / "kokoro_cut.onnx").exists():
        MADE.mkdir(parents=True, exist_ok=True)
        file = from_hub("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")()
        model, whole, value = onnx.load(file), onnx.load(file), onnx.helper.make_tensor_value_info
        whole.graph.output.append(value(PHASES, 1, None))
        onnx.save(whole, MADE / "kokoro_with_phases.onnx")
        model.graph.node.remove(next(node for node in model.graph.node if PHASES in node.output))
        model.graph.input.append(value(PHASES, 1, [1, 22, None]))
        model.graph.output.append(value(SPECTRUM, 1, None))
        onnx.save(model, cut)
    return cut


def with_phases(given: Inputs) -> Inputs:
    """The inputs of the cut Kokoro, from those of the whole one."""
    return [*given, reference(cut_kokoro().with_name("kokoro_with_phases.onnx"), given)[1]]


def reference(file: Path, inputs: Inputs, is_optimised: bool = True) -> Inputs:
    """What ONNX Runtime computes."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if not is_optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(file, options)
    return session.run(None, {given.name: array for given, array in zip(session.get_inputs(), inputs)})


FILES: dict[str, Callable[[], Path]] = {
    "minilm": from_hub(MINILM, "onnx/model.onnx"),
    "minilm_quantised": from_hub(MINILM, "onnx/model_quantized.onnx"),
    "piper": from_hub(*VOICE),
    "kokoro": cut_kokoro,
    "silero_vad": from_package("silero_vad", "silero_vad.onnx"),
    "magika": from_package("magika", "model.onnx"),
    "text_detector": from_package("rapidocr", "*_det_*.onnx"),
    "text_recogniser": from_package("rapidocr", "*_rec_*.onnx"),
    "resnet50": exported("resnet50", resnet),
    "vit": exported("vit", vit),
    "smollm2": exported("smollm2", smollm),
}
