"""Published ONNX models at realistic sizes. Shapewise runs the importer's output as it is.

A workload is one or several calls. Input `p` of call `c` is named `c.p`, and the outputs of all calls
follow one another. The reference is ONNX Runtime on the published file.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from onnx_checks.published import FILES, SMOLLM, VOICE, Inputs, from_hub, reference, with_phases

from harness.workloads import models
from harness.workloads.base import Outputs, Problem, Random, Workload, require

PHONEMES = "ðə kəmpˈaɪlɚ tʃˈɛks ˈɛvɹi ʃˈeɪp, ænd ðˈɛn ðə pɹˈoʊɡɹæm ɹˈʌnz. "
PHOTOS = "chelsea", "coffee", "astronaut", "rocket"
# Of the largest output. These amplify rounding, as docs/onnx.md shows.
TOLERANCES = {"kokoro": 3e-2, "text_detector": 3e-3, "piper": 1e-3}
MOST_NARROW_ERROR = 0.8


def _sentences(count: int) -> list[str]:
    """From the language reference that every Python has."""
    text = " ".join(" ".join(topics[name].split()) for name in ("types", "specialnames"))
    return [sentence + "." for sentence in text.split(". ") if 20 < len(sentence) < 260][:count]


def _encoded(sentences: list[str]) -> Inputs:
    from transformers import AutoTokenizer

    encoded = AutoTokenizer.from_pretrained(models.MINILM)(sentences, padding=True, return_tensors="np")
    return [encoded[key] for key in ("input_ids", "attention_mask", "token_type_ids")]


def _picture(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """As three planes from -1 to 1."""
    from PIL import Image

    resized = np.asarray(Image.fromarray(pixels).convert("RGB").resize((width, height)), np.float32)
    return resized.transpose(2, 0, 1) / 127.5 - 1


def _sample(name: str) -> np.ndarray:
    import skimage.data

    return getattr(skimage.data, name)()


def _padded_batch(r: Random, sentences: int) -> list[Inputs]:
    return [_encoded(_sentences(sentences))]


def _single_sentences(r: Random, calls: int) -> list[Inputs]:
    return [_encoded([sentence]) for sentence in _sentences(calls)]


def _speech(r: Random, phonemes: int) -> list[Inputs]:
    """Without noise, so that all engines agree."""
    ids = json.loads(from_hub(VOICE[0], VOICE[1] + ".json")().read_text())["phoneme_id_map"]
    marked = "_".join("^" + (PHONEMES * phonemes)[:phonemes] + "$")
    row = np.array([[ids[phoneme][0] for phoneme in marked]])
    return [[row, np.array(row.shape[1:]), np.array([0, 1, 0], np.float32)]]


def _styled_speech(r: Random, phonemes: int) -> list[Inputs]:
    style = r.normal(1, 256, scale=0.1).astype(np.float32)
    return [with_phases([43 + r.ints(26, 1, phonemes), style, np.ones(1, np.float32)])]


def _audio_frame(r: Random, streams: int) -> list[Inputs]:
    """32 ms at 16 kHz, after 64 samples of the frame before."""
    return [[r.normal(streams, 576, scale=0.25), r.normal(2, streams, 128, scale=0.25), np.array(16000)]]


def _file_ends(r: Random, files: int) -> list[Inputs]:
    text = np.frombuffer(topics["specialnames"].encode() * files, np.uint8)
    return [[text[: files * 2048].reshape(files, 2048).astype(np.int32)]]


def _page(r: Random, height: int, width: int) -> list[Inputs]:
    return [[_picture(_sample("page"), height, width)[None]]]


def _lines(r: Random, calls: int) -> list[Inputs]:
    """Lines of a scanned page, each cut to another width."""
    page, widths = _sample("page"), 60 + r.ints(200, calls)
    tops = [47 + 18 * (line % 4) for line in range(calls)]
    return [[_picture(page[top : top + 20, :n], 48, n * 12 // 5)[None]] for top, n in zip(tops, widths)]


def _photos(r: Random, batch: int) -> list[Inputs]:
    return [[np.stack([_picture(_sample(PHOTOS[i % len(PHOTOS)]), 224, 224) for i in range(batch)])]]


def _prompt(r: Random, tokens: int) -> list[Inputs]:
    from transformers import AutoTokenizer

    ids = AutoTokenizer.from_pretrained(SMOLLM)(" ".join(_sentences(tokens)), verbose=False).input_ids
    return [[np.array([ids[:tokens]])]]


def _check_close(tolerance: float, got: Outputs, expected: Outputs, inputs: Callable[..., Outputs]) -> None:
    for g, e in zip(got, expected):
        error, scale = np.abs(g - e).max(), np.abs(e).max()
        require(error <= tolerance * scale, f"error {error:.3g} at scale {scale:.3g}")


def _check_narrow(got: Outputs, expected: Outputs, inputs: Callable[..., Outputs]) -> float:
    """Gives the norm of the difference from the `f32` model, as a share of the norm of its outputs."""
    g, e = (np.concatenate([a.ravel() for a in outputs]) for outputs in (got, expected))
    error = float(np.linalg.norm(g - e) / np.linalg.norm(e))
    require(error <= MOST_NARROW_ERROR, f"relative error {error:.3g}")
    return error


def _link(model: str, folder: Path) -> None:
    (folder / "model.onnx").unlink(missing_ok=True)
    (folder / "model.onnx").symlink_to(FILES[model]().resolve())


def _workload(model: str, make: Callable[..., list[Inputs]], precision: str, **sizes: int) -> Workload:
    exact = model.removesuffix("_quantised")

    def imported(r: Random, **sizes: int) -> Problem:
        single = [
            [a.astype(np.float32) if a.dtype.kind == "f" else a for a in call] for call in make(r, **sizes)
        ]
        inputs = {f"{c}.{p}": a for c, call in enumerate(single) for p, a in enumerate(call)}
        return inputs, [output for call in single for output in reference(FILES[exact](), call)]

    is_narrow = precision != "f32" or model != exact
    check = _check_narrow if is_narrow else partial(_check_close, TOLERANCES.get(model, 1e-4))
    return Workload(imported, sizes, check, partial(_link, model), precision=precision)


# Each has its model, its calls and their sizes.
_CASES: dict[str, tuple[str, Callable[..., list[Inputs]], dict[str, int]]] = {
    "minilm_padded": ("minilm", _padded_batch, dict(sentences=16)),
    "minilm_varying": ("minilm", _single_sentences, dict(calls=8)),
    "minilm_quantised": ("minilm_quantised", _padded_batch, dict(sentences=16)),
    "smollm2": ("smollm2", _prompt, dict(tokens=64)),
    "vit": ("vit", _photos, dict(batch=1)),
    "resnet50": ("resnet50", _photos, dict(batch=1)),
    "text_detector": ("text_detector", _page, dict(height=480, width=736)),
    "text_recogniser": ("text_recogniser", _lines, dict(calls=4)),
    "magika": ("magika", _file_ends, dict(files=1)),
    "silero_vad": ("silero_vad", _audio_frame, dict(streams=1)),
    "piper": ("piper", _speech, dict(phonemes=50)),
    "kokoro": ("kokoro", _styled_speech, dict(phonemes=30)),
}
_NARROWED = "minilm_padded", "smollm2", "vit", "resnet50", "text_recogniser"

WORKLOADS = {name: _workload(model, make, "f32", **sizes) for name, (model, make, sizes) in _CASES.items()}
NARROW = {
    f"{name}_{precision}": _workload(model, make, precision, **sizes)
    for precision in ("bf16", "q8")
    for name, (model, make, sizes) in _CASES.items()
    if name in _NARROWED
}
