"""JAX: jax.jit on inputs that are already device arrays."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from harness.engines import Case, Cases, training
from harness.job import Job
from harness.workloads.base import ADAM_B1, ADAM_B2, ADAM_EPS, ADAM_LR, LAYER_NORM_EPS
from harness.workloads.programs import INTEREST, SOFTENING, diffuse


def setup(threads: int, compiled: bool) -> None:
    """XLA sizes its thread pool from the CPU affinity."""
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)  # for i64; the check verifies that floats stay f32
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # every call is awaited anyway


def _arrays(job: Job, *names: str) -> list[Array]:
    return [jnp.array(a) for a in job.inputs(*names)]


def _case(fn: Callable[..., Any], *args: Array, variant: str = "default") -> Case:
    """Inputs are arguments, so they cannot be folded. Weights are closed over: constants."""
    jitted = jax.jit(fn)
    if isinstance(jax.eval_shape(jitted, *args), Sequence):
        return Case(lambda: jax.block_until_ready(jitted(*args)), variant)
    return Case(lambda: jitted(*args).block_until_ready(), variant)


def tiny_mlp(job: Job) -> Cases:
    w1, b1, w2, b2, w3, b3 = job.inputs("w1", "b1", "w2", "b2", "w3", "b3")
    yield _case(lambda x: jnp.tanh(jnp.tanh(x @ w1 + b1) @ w2 + b2) @ w3 + b3, *_arrays(job, "x"))


def covariance_step(job: Job) -> Cases:
    yield _case(lambda f, p, q: f @ p @ f.T + q, *_arrays(job, "f", "p", "q"))


def mlp(job: Job) -> Cases:
    w1, b1, w2, b2 = job.inputs("w1", "b1", "w2", "b2")
    yield _case(lambda x: jax.nn.softmax(jax.nn.relu(x @ w1 + b1) @ w2 + b2), *_arrays(job, "x"))


def gelu_chain(job: Job) -> Cases:
    args = _arrays(job, "x", "y", "a", "b")
    yield _case(lambda x, y, a, b: jax.nn.gelu(x * a + b, approximate=True) * y, *args)


def layer_norm(job: Job) -> Cases:
    def two_pass(x: Array, r: Array, gain: Array, bias: Array) -> Array:
        z = x + r
        z -= z.mean(1, keepdims=True)
        return z * jax.lax.rsqrt((z * z).mean(1, keepdims=True) + LAYER_NORM_EPS) * gain + bias

    def standardize(x: Array, r: Array, gain: Array, bias: Array) -> Array:
        return jax.nn.standardize(x + r, epsilon=LAYER_NORM_EPS) * gain + bias

    for fn in two_pass, standardize:
        yield _case(fn, *_arrays(job, "x", "r", "gain", "bias"), variant=fn.__name__)


def _loss(logits: Array, labels: Array) -> Array:
    return (jax.nn.logsumexp(logits, 1) - jnp.take_along_axis(logits, labels[:, None], 1)[:, 0]).mean()


def cross_entropy(job: Job) -> Cases:
    yield _case(_loss, *_arrays(job, "logits", "labels"))


def nearest_centroid(job: Job) -> Cases:
    args = _arrays(job, "x", "c")
    yield _case(lambda x, c: ((x[:, None] - c) ** 2).sum(2).argmin(1), *args, variant="direct")
    yield _case(lambda x, c: (x @ (-2 * c.T) + (c * c).sum(1)).argmin(1), *args, variant="gemm")


def embedding_bag(job: Job) -> Cases:
    def gather(table: Array, ids: Array) -> Array:
        return table[ids].mean(1)

    def by_column(table: Array, ids: Array) -> Array:
        return sum(table[column] for column in ids.T) / ids.shape[1]

    for fn in gather, by_column:
        yield _case(fn, *_arrays(job, "table", "ids"), variant=fn.__name__)


def unique(job: Job) -> Cases:
    """jit needs static shapes, so it is told the bound on the count; the host trims the padding."""

    @jax.jit
    def fn(x: Array) -> tuple[Array, Array, Array]:
        values, inverse = jnp.unique(x, return_inverse=True, size=job.sizes["distinct"])
        return values, inverse, inverse.max() + 1

    def run() -> tuple[np.ndarray, Array]:
        values, inverse, count = jax.block_until_ready(fn(x))
        return np.asarray(values)[: int(count)], inverse

    (x,) = _arrays(job, "x")
    yield Case(run)


def partition(job: Job) -> Cases:
    """jit needs static shapes, so it groups the rows; the host splits them without copying."""

    @jax.jit
    def fn(x: Array, ids: Array) -> tuple[Array, Array]:
        return x[jnp.argsort(ids, stable=True)], jnp.bincount(ids, length=job.sizes["parts"]).cumsum()

    def run() -> list[np.ndarray]:
        rows, ends = map(np.asarray, fn(*args))
        return np.split(rows, ends[:-1])

    args = _arrays(job, "x", "ids")
    yield Case(run)


def matmul(job: Job) -> Cases:
    yield _case(jnp.matmul, *_arrays(job, "a", "b"))


def attention(job: Job) -> Cases:
    scale = job.sizes["dim"] ** -0.5
    yield _case(lambda q, k, v: jax.nn.softmax((q * scale) @ k.mT) @ v, *_arrays(job, "q", "k", "v"))


def _training(job: Job, loss_of: Callable[..., Array]) -> Case:
    @functools.partial(jax.jit, donate_argnums=0)
    def fn(state: Any, x: Array, y: Array) -> tuple[Any, Array]:
        params, ms, vs, t = state
        loss, grads = jax.value_and_grad(loss_of)(params, x, y)
        t += 1
        ms = jax.tree.map(lambda m, g: ADAM_B1 * m + (1 - ADAM_B1) * g, ms, grads)
        vs = jax.tree.map(lambda v, g: ADAM_B2 * v + (1 - ADAM_B2) * g * g, vs, grads)
        root = jnp.sqrt(1 - ADAM_B2**t)
        rate = ADAM_LR * root / (1 - ADAM_B1**t)
        params = jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + ADAM_EPS * root), params, ms, vs)
        return (params, ms, vs, t), loss

    start = jax.tree.map(jnp.array, job.parameters())
    state = (start, jax.tree.map(jnp.zeros_like, start), jax.tree.map(jnp.zeros_like, start), jnp.float32(0))
    batches = itertools.cycle(list(zip(*_arrays(job, "x", "y"))))

    def step() -> Array:
        nonlocal state
        state, loss = fn(state, *next(batches))
        return loss.block_until_ready()

    return training(step)


def train_step(job: Job) -> Cases:
    yield _training(job, lambda p, x, y: _loss(jax.nn.relu(x @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"], y))


def conv_train_step(job: Job) -> Cases:
    def layer(x: Array, w: Array, b: Array) -> Array:  # channels last, which XLA runs faster
        x = jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "OIHW", "NHWC"))
        return jax.lax.reduce_window(
            jax.nn.relu(x + b), -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
        )

    def loss_of(p: dict[str, Array], x: Array, y: Array) -> Array:
        x = layer(layer(x.transpose(0, 2, 3, 1), p["w1"], p["b1"]), p["w2"], p["b2"])
        return _loss(x.transpose(0, 3, 1, 2).reshape(len(x), -1) @ p["w3"] + p["b3"], y)

    yield _training(job, loss_of)


def transformer_train_step(job: Job) -> Cases:
    def loss_of(p: dict[str, Array], x: Array, y: Array) -> Array:
        def norm(x: Array, name: str) -> Array:
            return jax.nn.standardize(x, epsilon=LAYER_NORM_EPS) * p[f"{name}.gain"] + p[f"{name}.bias"]

        def dense(x: Array, name: str) -> Array:
            return x @ p[f"{name}.w"] + p[f"{name}.b"]

        qkv = dense(norm(x, "norm1"), "qkv").reshape(*x.shape[:2], 3, job.sizes["heads"], -1)
        x += dense(
            jax.nn.dot_product_attention(*jnp.unstack(qkv, axis=2), is_causal=True).reshape(x.shape), "out"
        )
        x += dense(jax.nn.gelu(dense(norm(x, "norm2"), "up"), approximate=True), "down")
        return ((x - y) ** 2).mean()

    yield _training(job, loss_of)


def swiglu(job: Job) -> Cases:
    gain, gate, up, down = job.inputs("gain", "gate", "up", "down")

    def fn(x: Array) -> Array:
        h = x * jax.lax.rsqrt((x * x).mean(1, keepdims=True) + LAYER_NORM_EPS) * gain
        return x + (jax.nn.silu(h @ gate) * (h @ up)) @ down

    yield _case(fn, *_arrays(job, "x"))


def rotary(job: Job) -> Cases:
    def fn(x: Array, cos: Array, sin: Array) -> Array:
        a, b = jnp.split(x, 2, -1)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)

    yield _case(fn, *_arrays(job, "x", "cos", "sin"))


def column_softmax(job: Job) -> Cases:
    yield _case(lambda x: jax.nn.softmax(x, 0), *_arrays(job, "x"))


def stencil(job: Job) -> Cases:
    yield _case(diffuse, *_arrays(job, "u"))


def nbody(job: Job) -> Cases:
    def pairs(position: Array, mass: Array) -> Array:
        d = position - position[:, None]
        return (d * (mass * jax.lax.rsqrt((d * d).sum(2) + SOFTENING) ** 3)[..., None]).sum(1)

    def planes(position: Array, mass: Array) -> Array:
        x, y, z = (p - p[:, None] for p in position.T)
        pull = mass * jax.lax.rsqrt(x * x + y * y + z * z + SOFTENING) ** 3
        return jnp.stack([(d * pull).sum(1) for d in (x, y, z)], 1)

    for fn in pairs, planes:
        yield _case(fn, *_arrays(job, "position", "mass"), variant=fn.__name__)


def lstm_cell(job: Job) -> Cases:
    wx, wh, b = job.inputs("wx", "wh", "b")

    def fn(x: Array, h: Array, c: Array) -> tuple[Array, Array]:
        i, f, g, o = jnp.split(x @ wx + h @ wh + b, 4, 1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return jax.nn.sigmoid(o) * jnp.tanh(c), c

    yield _case(fn, *_arrays(job, "x", "h", "c"))


def depthwise_conv(job: Job) -> Cases:
    (w, b), side = job.inputs("w", "b"), job.sizes["side"]

    def conv(x: Array) -> Array:
        y = jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", feature_group_count=len(w))
        return jax.nn.relu6(y + b[:, None, None])

    def shifts(x: Array) -> Array:
        x = jnp.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
        y = sum(x[..., i : i + side, j : j + side] * w[:, :, i, j, None] for i, j in np.ndindex(3, 3))
        return jax.nn.relu6(y + b[:, None, None])

    for fn in conv, shifts:
        yield _case(fn, *_arrays(job, "x"), variant=fn.__name__)


def statistics(job: Job) -> Cases:
    def fn(x: Array) -> list[Array]:
        mean, std = x.mean(0), x.std(0)
        return [mean, std, ((x - mean) ** 3).mean(0) / std**3, x.min(0), x.max(0)]

    yield _case(fn, *_arrays(job, "x"))


def black_scholes(job: Job) -> Cases:
    def cdf(z: Array) -> Array:
        return 0.5 + 0.5 * jax.lax.erf(z * 0.5**0.5)

    def fn(spot: Array, strike: Array, years: Array, volatility: Array) -> Array:
        spread = volatility * jnp.sqrt(years)
        d = (jnp.log(spot / strike) + INTEREST * years) / spread + spread / 2
        return spot * cdf(d) - strike * jnp.exp(-INTEREST * years) * cdf(d - spread)

    yield _case(fn, *_arrays(job, "spot", "strike", "years", "volatility"))


def cosine_top_k(job: Job) -> Cases:
    def fn(q: Array, corpus: Array) -> Sequence[Array]:
        q /= jnp.linalg.norm(q, axis=1, keepdims=True)
        return jax.lax.top_k(q @ corpus.T / jnp.linalg.norm(corpus, axis=1), job.sizes["k"])

    yield _case(fn, *_arrays(job, "q", "corpus"))
