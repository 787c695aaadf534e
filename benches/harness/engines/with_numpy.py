"""NumPy, updating temporaries in place where that saves a pass over memory."""

from __future__ import annotations

import itertools
import math

import numpy as np

from harness.engines import Case, Cases, training
from harness.job import Job
from harness.workloads.base import ADAM_B1, ADAM_B2, ADAM_EPS, ADAM_LR, LAYER_NORM_EPS


def setup(threads: int, compiled: bool) -> None:
    """BLAS takes its thread count from the environment."""


def _softmax_in_place(z: np.ndarray) -> np.ndarray:
    z -= z.max(-1, keepdims=True)
    np.exp(z, out=z)
    z *= 1 / z.sum(-1, keepdims=True)
    return z


def _relu_layer(x: np.ndarray, w: np.ndarray, b: np.ndarray) -> np.ndarray:
    h = x @ w
    h += b
    return np.maximum(h, 0, out=h)


def tiny_mlp(job: Job) -> Cases:
    x, w1, b1, w2, b2, w3, b3 = job.inputs("x", "w1", "b1", "w2", "b2", "w3", "b3")
    b1, b2, b3 = b1[None], b2[None], b3[None]  # equal ranks take the ufunc fast path
    yield Case(lambda: np.tanh(np.tanh(x.dot(w1) + b1).dot(w2) + b2).dot(w3) + b3)


def covariance_step(job: Job) -> Cases:
    f, p, q = job.inputs("f", "p", "q")
    yield Case(lambda: f.dot(p).dot(f.T) + q)


def mlp(job: Job) -> Cases:
    x, w1, b1, w2, b2 = job.inputs("x", "w1", "b1", "w2", "b2")
    yield Case(lambda: _softmax_in_place(_relu_layer(x, w1, b1) @ w2 + b2))


def gelu_chain(job: Job) -> Cases:
    x, y, a, b = job.inputs("x", "y", "a", "b")
    k = math.sqrt(2 / math.pi)

    def run() -> np.ndarray:
        z = x * a
        z += b
        t = z * z
        t *= 0.044715 * k
        t += k
        t *= z
        np.tanh(t, out=t)
        t += 1
        t *= z
        t *= 0.5
        t *= y
        return t

    yield Case(run)


def layer_norm(job: Job) -> Cases:
    x, r, gain, bias = job.inputs("x", "r", "gain", "bias")

    def run() -> np.ndarray:
        z = x + r
        z -= z.mean(1, keepdims=True)
        z *= 1 / np.sqrt(np.vecdot(z, z)[:, None] / z.shape[1] + LAYER_NORM_EPS)
        z *= gain
        z += bias
        return z

    yield Case(run)


def cross_entropy(job: Job) -> Cases:
    logits, labels = job.inputs("logits", "labels")
    rows = np.arange(len(labels))

    def run() -> np.ndarray:
        z = logits - logits.max(1, keepdims=True)
        picked = z[rows, labels]
        return (np.log(np.exp(z, out=z).sum(1)) - picked).mean()

    yield Case(run)


def nearest_centroid(job: Job) -> Cases:
    x, c = job.inputs("x", "c")

    def run() -> np.ndarray:
        scores = x @ (-2 * c.T)
        scores += np.vecdot(c, c)
        return scores.argmin(1)

    yield Case(run, "gemm")


def embedding_bag(job: Job) -> Cases:
    table, ids = job.inputs("table", "ids")

    def by_column() -> np.ndarray:
        total = table.take(ids[:, 0], 0)
        for column in ids.T[1:]:
            total += table.take(column, 0)
        return total / ids.shape[1]

    yield Case(lambda: table.take(ids, 0).mean(1), "gather")
    yield Case(by_column, "by_column")


def unique(job: Job) -> Cases:
    (x,) = job.inputs("x")
    yield Case(lambda: np.unique(x, return_inverse=True))


def partition(job: Job) -> Cases:
    x, ids = job.inputs("x", "ids")
    yield Case(lambda: [x.compress(ids == p, 0) for p in range(job.sizes["parts"])])


def matmul(job: Job) -> Cases:
    a, b = job.inputs("a", "b")
    yield Case(lambda: a @ b)


def attention(job: Job) -> Cases:
    q, k, v = job.inputs("q", "k", "v")
    scale = job.sizes["dim"] ** -0.5
    yield Case(lambda: _softmax_in_place((q * scale) @ k.swapaxes(2, 3)) @ v)


def train_step(job: Job) -> Cases:
    xs, ys, *params = job.inputs("x", "y", "w1", "b1", "w2", "b2")
    w1, b1, w2, b2 = params
    moments = [(np.zeros_like(p), np.zeros_like(p)) for p in params]
    batches, steps, rows = itertools.cycle(zip(xs, ys)), itertools.count(1), np.arange(ys.shape[1])

    def step() -> np.ndarray:
        (x, y), t = next(batches), next(steps)
        h = _relu_layer(x, w1, b1)
        dz = _softmax_in_place(h @ w2 + b2)
        loss = -np.log(dz[rows, y]).mean()
        dz[rows, y] -= 1
        dz /= len(y)
        dh = dz @ w2.T * (h > 0)
        root = math.sqrt(1 - ADAM_B2**t)
        for p, (m, v), g in zip(params, moments, (x.T @ dh, dh.sum(0), h.T @ dz, dz.sum(0))):
            m *= ADAM_B1
            m += (1 - ADAM_B1) * g
            g *= g
            g *= 1 - ADAM_B2
            v *= ADAM_B2
            v += g
            np.sqrt(v, out=g)
            g += ADAM_EPS * root
            np.divide(m, g, out=g)
            g *= ADAM_LR * root / (1 - ADAM_B1**t)
            p -= g
        return loss

    yield training(step)
