"""Ten everyday programs, which show whether speed carries beyond the standard workloads."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from harness.workloads.base import (
    LAYER_NORM_EPS,
    Outputs,
    Problem,
    Random,
    Workload,
    check_close,
    require,
    rounded,
    softmax,
)

DIFFUSION = 0.2
SOFTENING = 0.01
INTEREST = 0.03


def _sigmoid(z: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-z))


def _unit_rows(x: np.ndarray) -> np.ndarray:
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def swiglu(r: Random, tokens: int, dim: int, hidden: int) -> Problem:
    x, gain = r.normal(tokens, dim), r.uniform(0.5, 1.5, dim)
    gate, up, down = r.weight(dim, hidden), r.weight(dim, hidden), r.weight(hidden, dim)
    h = x / np.sqrt((x * x).mean(1, keepdims=True) + LAYER_NORM_EPS) * gain
    z = h @ gate
    return {"x": x, "gain": gain, "gate": gate, "up": up, "down": down}, [
        x + (z * _sigmoid(z) * (h @ up)) @ down
    ]


def rotary(r: Random, batch: int, heads: int, seq: int, half: int) -> Problem:
    x = r.normal(batch, heads, seq, 2 * half)
    angles = np.outer(np.arange(seq), 10000.0 ** (-np.arange(half) / half))
    cos, sin = rounded(np.cos(angles)), rounded(np.sin(angles))
    a, b = x[..., :half], x[..., half:]
    return {"x": x, "cos": cos, "sin": sin}, [np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)]


def column_softmax(r: Random, rows: int, cols: int) -> Problem:
    x = r.normal(rows, cols)
    return {"x": x}, [softmax(x, 0)]


def diffuse(u: Any) -> Any:
    """One step of the heat equation, spelled alike in NumPy, PyTorch and JAX."""
    centre = u[1:-1, 1:-1]
    around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    return centre + DIFFUSION * (around - 4 * centre)


def stencil(r: Random, rows: int, cols: int) -> Problem:
    u = r.normal(rows + 2, cols + 2)
    return {"u": u}, [diffuse(u)]


def nbody(r: Random, bodies: int) -> Problem:
    position, mass = r.normal(bodies, 3), r.uniform(0.5, 1.5, bodies)

    def pull(on: np.ndarray) -> np.ndarray:
        d = position - on
        return (mass * ((d * d).sum(1) + SOFTENING) ** -1.5) @ d

    return {"position": position, "mass": mass}, [np.stack([pull(p) for p in position])]


def lstm_cell(r: Random, batch: int, inputs: int, hidden: int) -> Problem:
    x, h, c = r.normal(batch, inputs), r.normal(batch, hidden), r.normal(batch, hidden)
    wx, wh, b = r.weight(inputs, 4 * hidden), r.weight(hidden, 4 * hidden), r.normal(4 * hidden, scale=0.1)
    i, f, g, o = np.split(x @ wx + h @ wh + b, 4, 1)
    cell = _sigmoid(f) * c + _sigmoid(i) * np.tanh(g)
    return {"x": x, "h": h, "c": c, "wx": wx, "wh": wh, "b": b}, [_sigmoid(o) * np.tanh(cell), cell]


def depthwise_conv(r: Random, batch: int, channels: int, side: int) -> Problem:
    x, w, b = r.normal(batch, channels, side, side), r.normal(channels, 1, 3, 3), r.normal(channels)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    y = np.einsum("nchwij,cij->nchw", windows, w[:, 0]) + b[:, None, None]
    return {"x": x, "w": w, "b": b}, [y.clip(0, 6)]


def statistics(r: Random, rows: int, cols: int) -> Problem:
    x = 1000 + r.rng.exponential(1, (rows, cols))  # far from 0, where a sum of squares loses the variance
    columns = np.ascontiguousarray(x.T)  # NumPy sums pairwise only along contiguous axes
    mean, std = columns.mean(1), columns.std(1)
    skew = ((columns - mean[:, None]) ** 3).mean(1) / std**3
    return {"x": x}, [mean, std, skew, columns.min(1), columns.max(1)]


def black_scholes(r: Random, n: int) -> Problem:
    spot, strike = r.uniform(50, 150, n), r.uniform(50, 150, n)
    years, volatility = r.uniform(0.1, 2, n), r.uniform(0.1, 0.5, n)
    cdf = np.vectorize(lambda z: 0.5 + 0.5 * math.erf(z / math.sqrt(2)))
    spread = volatility * np.sqrt(years)
    d = (np.log(spot / strike) + INTEREST * years) / spread + spread / 2
    price = spot * cdf(d) - strike * np.exp(-INTEREST * years) * cdf(d - spread)
    return {"spot": spot, "strike": strike, "years": years, "volatility": volatility}, [price]


def cosine_top_k(r: Random, queries: int, items: int, dim: int, k: int) -> Problem:
    q, corpus = r.normal(queries, dim), r.normal(items, dim)
    scores = _unit_rows(q) @ _unit_rows(corpus).T
    ids = np.argsort(-scores, 1)[:, :k]
    return {"q": q, "corpus": corpus}, [np.take_along_axis(scores, ids, 1), ids]


def _check_top_k(got: Outputs, expected: Outputs, inputs: Callable[..., Outputs]) -> None:
    """Near-ties may swap, so ids are judged by their scores."""
    (scores, ids), (q, corpus) = got, inputs("q", "corpus")
    require(np.diff(np.sort(ids)).all(), "an id is repeated")
    of_ids = np.einsum("qd,qkd->qk", _unit_rows(q), _unit_rows(corpus)[ids])
    check_close([scores, of_ids], [expected[0]] * 2, inputs)


WORKLOADS = {
    "swiglu": Workload(swiglu, dict(tokens=256, dim=512, hidden=1376)),
    "rotary": Workload(rotary, dict(batch=4, heads=16, seq=512, half=32)),
    "column_softmax": Workload(column_softmax, dict(rows=2048, cols=1000)),
    "stencil": Workload(stencil, dict(rows=1500, cols=1500)),
    "nbody": Workload(nbody, dict(bodies=2048)),
    "lstm_cell": Workload(lstm_cell, dict(batch=64, inputs=256, hidden=512)),
    "depthwise_conv": Workload(depthwise_conv, dict(batch=4, channels=144, side=56)),
    "statistics": Workload(statistics, dict(rows=100_000, cols=24), floats=np.float64),
    "black_scholes": Workload(black_scholes, dict(n=1_000_000)),
    "cosine_top_k": Workload(cosine_top_k, dict(queries=32, items=20000, dim=384, k=10), check=_check_top_k),
}
