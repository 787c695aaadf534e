"""Imports published models, and compares each with ONNX Runtime at two sizes."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from .published import FILES, Inputs, reference, with_phases
from .runner import WORK, Case, import_all, run_all

# Of the largest output.
TOLERANCE = 1e-4
SENTENCES = (
    "A small dog runs across the wet grass.",
    "The committee will publish its report on the new bridge early next year, after the last hearing.",
)
RANDOM = np.random.default_rng(0)
ONE = onnx.numpy_helper.from_array(np.array(1, np.float32))


def noise(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def ids(most: int, *shape: int) -> np.ndarray:
    return RANDOM.integers(1, most, shape)


def sentences(count: int) -> Inputs:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    encoded = tokenizer(list(SENTENCES[:count]), padding=True, return_tensors="np")
    return [encoded[key] for key in ("input_ids", "attention_mask", "token_type_ids")]


# Each model's inputs for the sizes 1 and 2.
INPUTS: dict[str, Callable[[int], Inputs]] = {
    "minilm": sentences,
    "minilm_quantised": sentences,
    "piper": lambda n: [ids(60, 1, 17 * n), np.array([17 * n]), np.array([0, 1, 0], np.float32)],
    "kokoro": lambda n: with_phases([ids(100, 1, 9 * n), noise(1, 256) / 10, np.ones(1, np.float32)]),
    "silero_vad": lambda n: [noise(n, 288 * n) / 4, noise(2, n, 128) / 4, np.array(8000 * n)],
    "magika": lambda n: [ids(256, n, 2048).astype(np.int32)],
    "text_detector": lambda n: [noise(n, 3, 96 * n, 160)],
    "text_recogniser": lambda n: [noise(n, 3, 48, 100 * n)],
    "resnet50": lambda n: [noise(n, 3, 224, 113 * n)],
    "vit": lambda n: [noise(n, 3, 224, 224)],
    "smollm2": lambda n: [ids(9000, n, 7 * n)],
}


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
    for name, make in INPUTS.items():
        if re.search(only, name):
            file, calls = FILES[name](), [make(1), make(2)]
            cases.append(Case(name, file, [(inputs, reference(file, inputs)) for inputs in calls]))
    import_all(cases, formats=True)
    run_all(cases, in_release=True)
    wrong = [case for case in cases if case.refusal or case.failure or not is_right(case)]
    for case in wrong:
        print(f"FAILED {case.name}: {case.refusal or case.failure or 'it differs too much'}")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
