"""Imports published models, and compares each with ONNX Runtime at two sizes."""

from __future__ import annotations

import argparse
import importlib.util
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from .runner import WORK, Case, import_all, run_all

# Of the largest output.
TOLERANCE = 1e-4
SENTENCES = (
    "A small dog runs across the wet grass.",
    "The committee will publish its report on the new bridge early next year, after the last hearing.",
)
RANDOM = np.random.default_rng(0)
ONE = onnx.numpy_helper.from_array(np.array(1, np.float32))
Inputs = list[np.ndarray]


def from_hub(repository: str, file: str) -> Callable[[], Path]:
    from huggingface_hub import hf_hub_download

    return lambda: Path(hf_hub_download(repository, file))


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

        folder = WORK / "exported" / name
        if not folder.exists():
            module, example, axes = make()
            (draft := folder.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)
            torch.onnx.export(module.eval(), (example,), draft / "model.onnx", dynamic_shapes=(axes,))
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

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, use_cache=False)
    return model, torch.ones(2, 9, dtype=torch.int64), {0: "batch", 1: "tokens"}


def noise(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def ids(most: int, *shape: int) -> np.ndarray:
    return RANDOM.integers(1, most, shape)


def sentences(count: int) -> Inputs:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    encoded = tokenizer(list(SENTENCES[:count]), padding=True, return_tensors="np")
    return [encoded[key] for key in ("input_ids", "attention_mask", "token_type_ids")]


KOKORO = from_hub("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
SPECTRUM, PHASES = (f"/decoder/decoder/generator/{node}_output_0" for node in ("STFT", "Concat_3"))


def cut_kokoro() -> Path:
    """Kokoro takes the phases of a spectrum, which jump by a whole turn at the least change. So it is
    cut there: the spectrum becomes an output, and ONNX Runtime's phases an input."""
    model, value = onnx.load(KOKORO()), onnx.helper.make_tensor_value_info
    whole = onnx.load(KOKORO())
    whole.graph.output.append(value(PHASES, 1, None))
    onnx.save(whole, WORK / "kokoro_with_phases.onnx")
    model.graph.node.remove(next(node for node in model.graph.node if PHASES in node.output))
    model.graph.input.append(value(PHASES, 1, [1, 22, None]))
    model.graph.output.append(value(SPECTRUM, 1, None))
    onnx.save(model, WORK / "kokoro_cut.onnx")
    return WORK / "kokoro_cut.onnx"


def kokoro_inputs(size: int) -> Inputs:
    given = [ids(100, 1, 9 * size), noise(1, 256) / 10, np.ones(1, np.float32)]
    return [*given, reference(WORK / "kokoro_with_phases.onnx", given)[1]]


MINILM = "Xenova/all-MiniLM-L6-v2"
# Each model's file, and its inputs for the sizes 1 and 2.
MODELS: dict[str, tuple[Callable[[], Path], Callable[[int], Inputs]]] = {
    "minilm": (from_hub(MINILM, "onnx/model.onnx"), sentences),
    "minilm_quantised": (from_hub(MINILM, "onnx/model_quantized.onnx"), sentences),
    "piper": (
        from_hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        lambda n: [ids(60, 1, 17 * n), np.array([17 * n]), np.array([0, 1, 0], np.float32)],
    ),
    "kokoro": (cut_kokoro, kokoro_inputs),
    "silero_vad": (
        from_package("silero_vad", "silero_vad.onnx"),
        lambda n: [noise(n, 288 * n) / 4, noise(2, n, 128) / 4, np.array(8000 * n)],
    ),
    "magika": (from_package("magika", "model.onnx"), lambda n: [ids(256, n, 2048).astype(np.int32)]),
    "text_detector": (from_package("rapidocr", "*_det_*.onnx"), lambda n: [noise(n, 3, 96 * n, 160)]),
    "text_recogniser": (from_package("rapidocr", "*_rec_*.onnx"), lambda n: [noise(n, 3, 48, 100 * n)]),
    "resnet50": (exported("resnet50", resnet), lambda n: [noise(n, 3, 224, 113 * n)]),
    "vit": (exported("vit", vit), lambda n: [noise(n, 3, 224, 224)]),
    "smollm2": (exported("smollm2", smollm), lambda n: [ids(9000, n, 7 * n)]),
}


def reference(file: Path, inputs: Inputs, is_optimised: bool = True) -> Inputs:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if not is_optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(file, options)
    return session.run(None, {given.name: array for given, array in zip(session.get_inputs(), inputs)})


def without_rounded_activations(file: Path) -> Path:
    """A dynamically quantised model, with its quantised weights multiplied in floats."""
    model, make, nodes = onnx.load(file), onnx.helper.make_node, []
    for node in model.graph.node:
        given, made = node.input, node.output
        if node.op_type == "DynamicQuantizeLinear":
            nodes += [make("Identity", given, made[:1]), make("Constant", [], made[1:2], value=ONE)]
        elif node.op_type == "MatMulInteger":
            codes, zero, weights = (f"{made[0]} {part}" for part in ("codes", "zero", "weights"))
            nodes += [make("Cast", [given[1]], [codes], to=1), make("Cast", [given[3]], [zero], to=1)]
            nodes += [make("Sub", [codes, zero], [weights]), make("MatMul", [given[0], weights], made)]
        else:
            nodes.append(node)
    graph = model.graph
    graph.CopyFrom(onnx.helper.make_graph(nodes, "unrounded", graph.input, graph.output, graph.initializer))
    onnx.save(model, WORK / "unrounded.onnx")
    return WORK / "unrounded.onnx"


def distances(found: list[Inputs], wanted: list[Inputs]) -> np.ndarray:
    """For each output, the greatest difference in any call, as a share of its largest element."""

    def share(a: np.ndarray, b: np.ndarray) -> float:
        return np.abs(a - b).max() / np.abs(b).max() if a.shape == b.shape else np.inf

    return np.max([list(map(share, *call)) for call in zip(found, wanted)], 0)


def is_right(case: Case) -> bool:
    """A model that amplifies rounding may differ by a few times what ONNX Runtime itself does."""
    inputs, theirs = ([call[side] for call in case.calls] for side in (0, 1))
    ours = [case.results(call) for call in range(len(inputs))]
    lines = len((case.folder / "model.rs").read_text().splitlines())
    print(f"{case.name} has {lines} lines, and differs from ONNX Runtime by {distances(ours, theirs)}")
    if case.name.endswith("_quantised"):
        file = without_rounded_activations(case.model)
        exact = [reference(file, given) for given in inputs]
        own, allowed = distances(ours, exact), distances(theirs, exact)
        print(f"  From unrounded activations it differs by {own}, and ONNX Runtime by {allowed}")
        return bool(np.all(own <= allowed))
    own = distances([reference(case.model, given, is_optimised=False) for given in inputs], theirs)
    print(f"  Without its rewrites, ONNX Runtime differs from itself by {own}")
    return bool(np.all(distances(ours, theirs) <= np.maximum(TOLERANCE, 3 * own)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the names")
    only = parser.parse_args().only
    np.set_printoptions(formatter={"float": "{:.1e}".format})
    WORK.mkdir(parents=True, exist_ok=True)
    cases = []
    for name, (find, make) in MODELS.items():
        if re.search(only, name):
            file, calls = find(), [make(1), make(2)]
            cases.append(Case(name, file, [(inputs, reference(file, inputs)) for inputs in calls]))
    import_all(cases, formats=True)
    run_all(cases, in_release=True)
    wrong = [case for case in cases if case.refusal or case.failure or not is_right(case)]
    for case in wrong:
        print(f"FAILED {case.name}: {case.refusal or case.failure or 'it differs too much'}")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
