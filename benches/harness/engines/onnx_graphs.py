"""The workloads as ONNX graphs, for ONNX Runtime, tract and rten.

Each has a generator of its name that yields one `Model` per formulation.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np

from harness.engines import onnx_imported
from harness.engines.onnx_builder import Graph, Models
from harness.engines.onnx_llama import llama_decode, llama_prefill  # noqa: F401
from harness.engines.onnx_models import gpt2_decode, minilm, minilm_int8, resnet18  # noqa: F401
from harness.job import Job
from harness.workloads.base import LAYER_NORM_EPS


def export(job: Job) -> None:
    """Write the job's ONNX folder, which is empty if the workload has no graph."""
    partial = Path(tempfile.mkdtemp(dir=job.folder))
    if job.is_imported:
        onnx_imported.write(job, partial)
    for proto, variant in globals().get(job.function, lambda job: ())(job):
        (partial / f"{variant}.onnx").write_bytes(proto.SerializeToString())
    partial.replace(job.onnx_folder)


def tiny_mlp(job: Job) -> Models:
    g, (w1, b1, w2, b2, w3, b3) = Graph(job, "x"), job.inputs("w1", "b1", "w2", "b2", "w3", "b3")
    yield g.model(g("Gemm", g("Tanh", g("Gemm", g("Tanh", g("Gemm", "x", w1, b1)), w2, b2)), w3, b3))


def covariance_step(job: Job) -> Models:
    g = Graph(job, "f", "p", "q")
    yield g.model(g("Gemm", g("MatMul", "f", "p"), "f", "q", transB=1))


def mlp(job: Job) -> Models:
    g, (w1, b1, w2, b2) = Graph(job, "x"), job.inputs("w1", "b1", "w2", "b2")
    yield g.model(g("Softmax", g("Gemm", g("Relu", g("Gemm", "x", w1, b1)), w2, b2)))


def gelu_chain(job: Job) -> Models:
    g = Graph(job, "x", "y", "a", "b")
    yield g.model(g("Mul", g("com.microsoft.FastGelu", g("Mul", "x", "a"), "b"), "y"))
    g = Graph(job, "x", "y", "a", "b")
    yield g.model(
        g("Mul", g("Gelu", g("Add", g("Mul", "x", "a"), "b"), approximate="tanh"), "y"), variant="standard"
    )


def layer_norm(job: Job) -> Models:
    g = Graph(job, "x", "r", "gain", "bias")
    out = g("LayerNormalization", g("Add", "x", "r"), "gain", "bias", epsilon=LAYER_NORM_EPS)
    yield g.model(out, variant="standard")
    g = Graph(job, "x", "r", "gain", "bias")
    out = g("com.microsoft.SkipLayerNormalization", "x", "r", "gain", "bias", epsilon=LAYER_NORM_EPS)
    yield g.model(out, variant="skip")


def cross_entropy(job: Job) -> Models:
    g = Graph(job, "logits", "labels")
    picked = g("GatherElements", g("LogSoftmax", "logits"), g("Unsqueeze", "labels", [1]), axis=1)
    yield g.model(g("Neg", g("ReduceMean", picked, keepdims=0)))


def nearest_centroid(job: Job) -> Models:
    g = Graph(job, "x", "c")
    scores = g("Gemm", "x", "c", g("ReduceSumSquare", "c", [1], keepdims=0), alpha=-2.0, transB=1)
    yield g.model(g("ArgMin", scores, axis=1, keepdims=0), variant="gemm")


def embedding_bag(job: Job) -> Models:
    g = Graph(job, "table", "ids")
    yield g.model(g("ReduceMean", g("Gather", "table", "ids"), [1], keepdims=0))


def unique(job: Job) -> Models:
    g = Graph(job, "x")
    values, _, inverse = g("Unique", "x", outputs=3, sorted=0)
    yield g.model(values, inverse)


def partition(job: Job) -> Models:
    g = Graph(job, "x", "ids")
    rows = [
        g("Squeeze", g("NonZero", g("Equal", "ids", np.int32(p))), [0]) for p in range(job.sizes["parts"])
    ]
    yield g.model(*(g("Gather", "x", r) for r in rows))


def matmul(job: Job) -> Models:
    g = Graph(job, "a", "b")
    yield g.model(g("MatMul", "a", "b"))


def attention(job: Job) -> Models:
    g = Graph(job, "q", "k", "v")
    yield g.model(g("Attention", "q", "k", "v"), variant="fused")
    g = Graph(job, "q", "k", "v")
    scores = g("com.microsoft.FusedMatMul", "q", "k", transB=1, alpha=job.sizes["dim"] ** -0.5)
    yield g.model(g("MatMul", g("Softmax", scores), "v"), variant="matmul")
    g = Graph(job, "q", "k", "v")
    scores = g(
        "Mul", g("MatMul", "q", g("Transpose", "k", perm=[0, 1, 3, 2])), np.float32(job.sizes["dim"] ** -0.5)
    )
    yield g.model(g("MatMul", g("Softmax", scores), "v"), variant="standard")
