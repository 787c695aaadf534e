"""Prints NumPy's and SciPy's results for the examples, which their tests expect."""

from pathlib import Path

import numpy as np
import scipy

DIGITS = Path(__file__).parent.parent / "examples/data/digits"


def kmeans() -> dict[str, object]:
    x = np.load(DIGITS / "images.npy").reshape(-1, 64).astype(np.float64)
    centres, clusters, passes = x[:10], np.full(len(x), -1), 0
    while True:
        nearest = ((x[:, None] - centres) ** 2).sum(-1).argmin(1)
        if (nearest == clusters).all():
            inertia = float(((x - centres[clusters]) ** 2).sum())
            return {"passes": passes, "sizes": np.bincount(clusters).tolist(), "inertia": round(inertia, 1)}
        centres = np.stack([x[nearest == k].mean(0) for k in range(10)])
        clusters, passes = nearest, passes + 1


def kalman() -> dict[str, object]:
    motion, observe = np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4)
    state, covariance = np.zeros(4), 100 * np.eye(4)
    for n in range(1, 101):
        measured = np.array([0.2 * n + 0.5 * np.sin(1.7 * n), 5 - 0.1 * n + 0.5 * np.cos(2.3 * n)])
        state, covariance = motion @ state, motion @ covariance @ motion.T + 0.01 * np.eye(4)
        gain = covariance @ observe.T @ np.linalg.inv(observe @ covariance @ observe.T + 0.25 * np.eye(2))
        state = state + gain @ (measured - observe @ state)
        covariance = (np.eye(4) - gain @ observe) @ covariance
    return {"state": state.round(11).tolist()}


def detection() -> dict[str, object]:
    guess, column = np.arange(60)[:, None], np.arange(4)
    jitter = (guess * 37 + column * 11) % 23 / 23
    boxes = guess % 5 * 30 + column // 2 * 40 + 8 * jitter
    weights = np.exp(np.where(column[:3] == guess % 5 % 3, 0.07 * guess, 0) + jitter[:, :3])
    scores = weights.max(1) / weights.sum(1)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    kept: list[int] = []
    for i in np.argsort(-scores, kind="stable"):
        sides = np.minimum(boxes[kept, 2:], boxes[i, 2:]) - np.maximum(boxes[kept, :2], boxes[i, :2])
        shared = sides.clip(0).prod(1)
        if scores[i] >= 0.6 and (shared / (areas[kept] + areas[i] - shared) <= 0.4).all():
            kept.append(int(i))
    return {
        "kept": kept,
        "classes": weights[kept].argmax(1).tolist(),
        "scores": scores[kept].round(6).tolist(),
    }


def pca() -> dict[str, object]:
    x = np.load(DIGITS / "images.npy").reshape(-1, 64).astype(np.float64)
    variances, axes = scipy.linalg.eigh(np.cov(x.T))
    axes = axes[:, :-3:-1]
    axes = axes * np.sign(axes[abs(axes).argmax(0), [0, 1]])
    points = (x - x.mean(0)) @ axes
    return {
        "shares": (variances[:-3:-1] / variances.sum()).round(6).tolist(),
        "first and last points": points[[0, -1]].round(4).tolist(),
    }


def spectrogram() -> dict[str, object]:
    t = np.arange(16000) / 8000
    sound = scipy.signal.chirp(t, 200, 2, 3000) + 0.5 * np.cos(2 * np.pi * 1000 * t) * (t >= 1)
    _, _, power = scipy.signal.spectrogram(sound, 8000, "hann", 256, 128, detrend=False)
    decibels = 10 * np.log10(np.maximum(power.T, 1e-10))
    return {
        "shape": decibels.shape,
        "loudest": decibels.argmax(1)[::20].tolist(),
        "decibels": decibels[[0, 0, 61, 100, 100], [0, 7, 128, 32, 79]].round(3).tolist(),
        "mean": round(float(decibels.mean()), 3),
    }


if __name__ == "__main__":
    for example in (kmeans, kalman, detection, pca, spectrogram):
        print(example.__name__, example())
