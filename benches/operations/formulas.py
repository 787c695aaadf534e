"""What NumPy lacks as one call."""

from __future__ import annotations

import numpy as np


def first_seen(keys: np.ndarray) -> list[np.ndarray]:
    """The values, ids and counts of `np.unique`, in the order of first appearance."""
    values, firsts, ids, counts = np.unique(keys, True, True, True)
    order = firsts.argsort()
    return [values[order], order.argsort()[ids], counts[order]]


def stitch(ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
    stitched = np.zeros((ids.max() + 1, *rows.shape[1:]), rows.dtype)
    stitched[ids] = rows
    return stitched


def suppress(boxes: np.ndarray, scores: np.ndarray, most: int) -> np.ndarray:
    """Takes boxes best first, each unless it overlaps one already taken by more than a half."""
    kept: list[int] = []
    for candidate in np.argsort(-scores):
        box, others = boxes[candidate], boxes[kept]
        sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
        shared = sides.clip(0).prod(1)
        areas = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1)
        if (shared <= 0.5 * (areas - shared)).all():
            kept.append(candidate)
        if len(kept) == most:
            break
    return np.array(kept)


def overwrite(x: np.ndarray, ids: np.ndarray, updates: np.ndarray) -> np.ndarray:
    result = x.copy()
    result[ids] = updates
    return result


def as_complex(pairs: np.ndarray) -> np.ndarray:
    return pairs.view(np.result_type(pairs, np.complex64))[..., 0]


def as_pairs(numbers: np.ndarray) -> np.ndarray:
    return numbers[..., None].view(numbers.real.dtype)


def spectrogram(signal: np.ndarray, width: int, hop: int) -> np.ndarray:
    frames = np.lib.stride_tricks.sliding_window_view(signal, width)[::hop]
    return as_pairs(np.fft.rfft(frames * np.hanning(width + 1)[:-1].astype(signal.dtype)))
