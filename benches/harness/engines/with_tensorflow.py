"""TensorFlow: concrete tf.functions, with jit_compile when compiled."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from harness.engines import Case, Cases, training
from harness.job import Job
from harness.workloads.base import ADAM_B1, ADAM_B2, ADAM_EPS, ADAM_LR, LAYER_NORM_EPS

COMPILED_SKIPS = {"tfrecord"}
_jit = False


def setup(threads: int, compiled: bool) -> None:
    global _jit
    _jit = compiled
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)


def _tensors(job: Job, *names: str) -> list[tf.Tensor]:
    return [tf.constant(a) for a in job.inputs(*names)]


def _trace(fn: Callable[..., Any], *args: tf.Tensor) -> Callable[..., Any]:
    return tf.function(fn, jit_compile=_jit, autograph=False).get_concrete_function(*args)


def _case(fn: Callable[..., Any], *args: tf.Tensor, variant: str = "default") -> Case:
    """Inputs are arguments, so they cannot be folded. Weights are NumPy arrays: graph constants."""
    traced = _trace(fn, *args)
    return Case(lambda: traced(*args), variant)


def _dense(x: tf.Tensor, w: Any, b: Any) -> tf.Tensor:
    return tf.nn.bias_add(tf.matmul(x, w), b)


def tiny_mlp(job: Job) -> Cases:
    w1, b1, w2, b2, w3, b3 = job.inputs("w1", "b1", "w2", "b2", "w3", "b3")
    yield _case(
        lambda x: _dense(tf.tanh(_dense(tf.tanh(_dense(x, w1, b1)), w2, b2)), w3, b3), *_tensors(job, "x")
    )


def covariance_step(job: Job) -> Cases:
    yield _case(lambda f, p, q: tf.matmul(f @ p, f, transpose_b=True) + q, *_tensors(job, "f", "p", "q"))


def mlp(job: Job) -> Cases:
    w1, b1, w2, b2 = job.inputs("w1", "b1", "w2", "b2")
    yield _case(lambda x: tf.nn.softmax(_dense(tf.nn.relu(_dense(x, w1, b1)), w2, b2)), *_tensors(job, "x"))


def gelu_chain(job: Job) -> Cases:
    args = _tensors(job, "x", "y", "a", "b")
    yield _case(lambda x, y, a, b: tf.nn.gelu(x * a + b, approximate=True) * y, *args)


def layer_norm(job: Job) -> Cases:
    def fn(x: tf.Tensor, r: tf.Tensor, gain: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        z = x + r
        mean, variance = tf.nn.moments(z, [1], keepdims=True)
        return (z - mean) * tf.math.rsqrt(variance + LAYER_NORM_EPS) * gain + bias

    yield _case(fn, *_tensors(job, "x", "r", "gain", "bias"))


def _loss(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def cross_entropy(job: Job) -> Cases:
    def logsumexp(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.reduce_logsumexp(logits, 1) - tf.gather(logits, labels, batch_dims=1))

    args = _tensors(job, "logits", "labels")
    yield _case(_loss, *args, variant="fused")
    yield _case(logsumexp, *args, variant="logsumexp")


def nearest_centroid(job: Job) -> Cases:
    def direct(x: tf.Tensor, c: tf.Tensor) -> tf.Tensor:
        return tf.argmin(tf.reduce_sum(tf.math.squared_difference(x[:, None], c), 2), 1)

    def gemm(x: tf.Tensor, c: tf.Tensor) -> tf.Tensor:
        return tf.argmin(_dense(x, -2 * tf.transpose(c), tf.reduce_sum(c * c, 1)), 1)

    for fn in direct, gemm:
        yield _case(fn, *_tensors(job, "x", "c"), variant=fn.__name__)


def embedding_bag(job: Job) -> Cases:
    args = _tensors(job, "table", "ids")
    yield _case(lambda table, ids: tf.reduce_mean(tf.gather(table, ids), 1), *args, variant="gather")
    if not _jit:
        bags = np.arange(job.sizes["bags"], dtype=np.int32).repeat(job.sizes["bag_size"])
        yield _case(
            lambda table, ids: tf.sparse.segment_mean(table, tf.reshape(ids, [-1]), bags),
            *args,
            variant="segment_mean",
        )


def unique(job: Job) -> Cases:
    yield _case(lambda x: tuple(tf.unique(x)), *_tensors(job, "x"))


def partition(job: Job) -> Cases:
    parts, args = job.sizes["parts"], _tensors(job, "x", "ids")
    yield _case(lambda x, ids: tf.dynamic_partition(x, ids, parts), *args, variant="dynamic_partition")
    if not _jit:
        yield _case(
            lambda x, ids: [tf.boolean_mask(x, ids == p) for p in range(parts)], *args, variant="mask"
        )


def matmul(job: Job) -> Cases:
    yield _case(lambda a, b: a @ b, *_tensors(job, "a", "b"))


def attention(job: Job) -> Cases:
    scale, args = job.sizes["dim"] ** -0.5, _tensors(job, "q", "k", "v")
    yield _case(lambda q, k, v: tf.nn.softmax(tf.matmul(q * scale, k, transpose_b=True)) @ v, *args)


def train_step(job: Job) -> Cases:
    w1, b1, w2, b2 = params = [tf.Variable(a) for a in job.inputs("w1", "b1", "w2", "b2")]
    moments = [(tf.Variable(tf.zeros_like(p)), tf.Variable(tf.zeros_like(p))) for p in params]
    count = tf.Variable(0.0)

    def fn(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = _loss(_dense(tf.nn.relu(_dense(x, w1, b1)), w2, b2), y)
        t = count.assign_add(1.0)
        for p, (m, v), g in zip(params, moments, tape.gradient(loss, params)):
            tf.raw_ops.ResourceApplyAdam(  # the fused kernel; it adds epsilon before bias correction
                var=p.handle,
                m=m.handle,
                v=v.handle,
                grad=g,
                lr=ADAM_LR,
                beta1=ADAM_B1,
                beta2=ADAM_B2,
                beta1_power=ADAM_B1**t,
                beta2_power=ADAM_B2**t,
                epsilon=ADAM_EPS * tf.sqrt(1 - ADAM_B2**t),
            )
        return loss

    data = list(zip(*map(tf.unstack, _tensors(job, "x", "y"))))
    traced, batches = _trace(fn, *data[0]), itertools.cycle(data)
    yield training(lambda: traced(*next(batches)))


def tfrecord(job: Job) -> Cases:
    features = {"image": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}

    def decode(records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        parsed = tf.io.parse_example(records, features)
        return tf.cast(tf.io.decode_raw(parsed["image"], tf.uint8), tf.float32) / 255, parsed["label"]

    def case(calls: int | None, variant: str) -> Case:
        data = tf.data.TFRecordDataset(str(job.folder / "data.tfrecord")).batch(job.sizes["batch"])
        data = data.map(decode, num_parallel_calls=calls)
        data = data.prefetch(tf.data.AUTOTUNE) if calls else data
        drain = _trace(lambda: data.reduce(0, lambda n, batch: n + tf.shape(batch[0])[0]))  # no Python loop
        return Case(drain, variant, lambda: [np.concatenate(c) for c in zip(*data.as_numpy_iterator())])

    yield case(tf.data.AUTOTUNE, "autotune")
    yield case(tf.config.threading.get_intra_op_parallelism_threads(), "fixed")
    yield case(None, "sequential")
