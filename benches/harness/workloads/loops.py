"""Programs that work on one element or one small tensor at a time, timed beside plain Rust."""

from __future__ import annotations

import math

import numpy as np

from harness.workloads.base import Problem, Random, Workload, rounded


def biquad(r: Random, n: int) -> Problem:
    x, b, a = r.normal(n), rounded(np.array([0.2, 0.4, 0.2])), rounded(np.array([-0.4, 0.2]))
    y = np.convolve(x, b)[:n]
    for i in range(1, n):
        y[i] -= a[0] * y[i - 1] + (a[1] * y[i - 2] if i > 1 else 0)
    return {"x": x, "b": b, "a": a}, [y]


def edit_distance(r: Random, n: int, m: int) -> Problem:
    a, b = r.ints(4, n, dtype=np.uint8), r.ints(4, m, dtype=np.uint8)
    row = positions = np.arange(m + 1)
    for letter in a:
        unshifted = np.append(row[0] + 1, np.minimum(row[:-1] + (b != letter), row[1:] + 1))
        row = np.minimum.accumulate(unshifted - positions) + positions
    return {"a": a, "b": b}, [np.array(row[m], np.int32)]


def viterbi(r: Random, steps: int, symbols: int) -> Problem:
    """Eight states. Scores are multiples of 1/16, so that their sums are exact in f32."""
    moves, emits, seen = -r.ints(64, 8, 8) / 16, -r.ints(64, symbols, 8) / 16, r.ints(symbols, steps)
    best, origins, path = np.zeros(8), [], np.zeros(steps, np.int64)
    for symbol in seen:
        paths = best[:, None] + moves
        best = paths.max(0) + emits[symbol]
        origins.append(paths.argmax(0))
    state = best.argmax()
    for t in reversed(range(steps)):
        path[t], state = state, origins[t][state]
    return {"moves": moves, "emits": emits, "seen": seen}, [path]


def ode_path(r: Random, steps: int) -> Problem:
    def lorenz(s: np.ndarray) -> np.ndarray:
        x, y, z = s
        return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    s = start = r.uniform(0.5, 1.5, 3)
    path, h = [], 0.001
    for _ in range(steps):
        k1 = lorenz(s)
        k2 = lorenz(s + 0.5 * h * k1)
        k3 = lorenz(s + 0.5 * h * k2)
        s = s + h / 6 * (k1 + 2 * k2 + 2 * k3 + lorenz(s + h * k3))
        path.append(s)
    return {"start": start}, [np.array(path)]


def bin_counts(r: Random, n: int, bins: int) -> Problem:
    x = rounded(0.5 + r.normal(n, scale=0.15))
    inside = x[(x >= 0) & (x < 1)].astype(np.float32)
    return {"x": x}, [np.bincount((inside * np.float32(bins)).astype(np.int64), minlength=bins)]


def extended_kalman(r: Random, steps: int) -> Problem:
    def sensed(position: np.ndarray) -> np.ndarray:
        return np.array([np.hypot(position[0], position[1]), np.arctan2(position[1], position[0])])

    angles = 0.02 * np.arange(steps)
    seen = sensed(np.array([20 + 5 * np.sin(angles), 5 - 5 * np.cos(angles)])).T
    seen = np.ascontiguousarray(seen + r.normal(steps, 2, scale=0.01))
    x = start = np.array([20.0, 0.1, 0.1, 1.1])
    p, path = np.eye(4), []
    for z in seen:
        sin, cos, f = math.sin(x[2]), math.cos(x[2]), np.eye(4)
        f[:2, 2:] = 0.1 * np.array([[-x[3] * sin, cos], [x[3] * cos, sin]])
        x, p = x + 0.1 * np.array([x[3] * cos, x[3] * sin, 0.2, 0]), f @ p @ f.T + 0.01 * np.eye(4)
        distance, h = sensed(x)[0], np.zeros((2, 4))
        h[:, :2] = [x[:2] / distance, np.array([-x[1], x[0]]) / distance**2]
        gain = np.linalg.solve(h @ p @ h.T + 0.1 * np.eye(2), h @ p).T
        x, p = x + gain @ (z - sensed(x)), p - gain @ h @ p
        path.append(x)
    return {"start": start, "seen": seen}, [np.array(path)]


def time_warp(r: Random, n: int, m: int) -> Problem:
    a, b = r.normal(n), r.normal(m)
    row = [0.0] + [math.inf] * m
    for value in a:
        above, row = row, [math.inf]
        for j, distance in enumerate(np.abs(value - b).tolist()):
            row.append(distance + min(above[j], above[j + 1], row[j]))
    return {"a": a, "b": b}, [np.array(row[m])]


def sparse_matvec(r: Random, rows: int, per_row: int) -> Problem:
    counts = r.ints(2 * per_row + 1, rows)
    columns, values, x = r.ints(rows, int(counts.sum())), r.normal(int(counts.sum())), r.normal(rows)
    y = np.bincount(np.repeat(np.arange(rows), counts), values * x[columns], rows)
    return {"starts": np.append(0, counts.cumsum()), "columns": columns, "values": values, "x": x}, [y]


def tridiagonal(r: Random, n: int) -> Problem:
    lower, diagonal, upper, x = r.uniform(-1, 1, n), r.uniform(3, 4, n), r.uniform(-1, 1, n), r.normal(n)
    b = diagonal * x + lower * np.append(0, x[:-1]) + upper * np.append(x[1:], 0)
    return {"lower": lower, "diagonal": diagonal, "upper": upper, "b": b}, [x]


def escape_time(r: Random, n: int, most: int) -> Problem:
    points, steps = r.uniform(-2, 1, n, 2), np.zeros(n, np.int32)
    (a, b), (x, y) = points.T, np.zeros((2, n))
    for _ in range(most):
        inside = x * x + y * y <= 4
        x, y = np.where(inside, [x * x - y * y + a, 2 * x * y + b], [x, y])
        steps += inside
    return {"points": points}, [steps]


def descent(r: Random, steps: int) -> Problem:
    p = start = r.uniform(-0.5, 0.5, 4)
    for _ in range(steps):
        slopes = 200 * (p[1:] - p[:-1] ** 2)
        p = p - 1e-4 * (np.append(-2 * p[:-1] * slopes - 2 * (1 - p[:-1]), 0) + np.append(0, slopes))
    return {"start": start}, [p]


WORKLOADS = {
    "biquad": Workload(biquad, dict(n=100_000)),
    "edit_distance": Workload(edit_distance, dict(n=500, m=600)),
    "viterbi": Workload(viterbi, dict(steps=10_000, symbols=20)),
    "ode_path": Workload(ode_path, dict(steps=5000), floats=np.float64),
    "bin_counts": Workload(bin_counts, dict(n=200_000, bins=100)),
    "extended_kalman": Workload(extended_kalman, dict(steps=2000), floats=np.float64),
    "time_warp": Workload(time_warp, dict(n=400, m=500)),
    "sparse_matvec": Workload(sparse_matvec, dict(rows=50_000, per_row=10)),
    "tridiagonal": Workload(tridiagonal, dict(n=50_000), floats=np.float64),
    "escape_time": Workload(escape_time, dict(n=20_000, most=100), floats=np.float64),
    "descent": Workload(descent, dict(steps=10_000), floats=np.float64),
}
