"""The pretrained models as ONNX graphs."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

from harness.engines.onnx_builder import Graph, Model, Models
from harness.job import Job
from harness.workloads import models


def minilm(job: Job) -> Models:
    from huggingface_hub import hf_hub_download
    from onnxruntime.transformers.optimizer import optimize_model

    published = hf_hub_download(models.MINILM_ONNX, "onnx/model.onnx")
    yield Model(_pooled(onnx.load(published), job), "published")
    fused = optimize_model(published, "bert", num_heads=12, hidden_size=384, opt_level=0)
    fused.topological_sort()
    yield Model(_pooled(fused.model, job), "fused")


def minilm_int8(job: Job) -> Models:
    """Each form of `minilm`, with ONNX Runtime's dynamic quantisation."""
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        for proto, variant in minilm(job):
            if all(opset.domain != "com.microsoft" for opset in proto.opset_import):
                proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
            quantize_dynamic(
                proto, path, per_channel=True, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT}
            )
            yield Model(onnx.load(path), variant)


def _pooled(bert: Any, job: Job) -> Any:
    """BERT from the job's inputs to unit-length means. Normalising makes dividing by the count needless."""
    graph, g = bert.graph, Graph(job, "ids", "mask")
    names = {"input_ids": "ids", "attention_mask": "mask"}
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    weights = g("Reshape", g("Cast", "mask", to=onnx.TensorProto.FLOAT), [0, 1, -1])
    total = g("Reshape", g("MatMul", weights, graph.output[0].name), [0, -1])
    result = helper.make_empty_tensor_value_info(g("Div", total, g("ReduceL2", total, axes=[1])))
    types = numpy_helper.from_array(np.zeros_like(job.inputs("ids")[0]), "token_type_ids")
    constants = [*graph.initializer, *g.constants, types]
    graph.CopyFrom(helper.make_graph([*graph.node, *g.nodes], "minilm", g.inputs, [result], constants))
    return bert


def resnet18(job: Job) -> Models:
    import torch

    x = torch.from_numpy(job.inputs("x")[0])
    yield Model(torch.onnx.export(models.resnet18(), (x,), input_names=["x"]).model_proto)


def gpt2_decode(job: Job) -> Models:
    """One step: (ids, positions, past...) -> (next token, present...). In a past, the size `old` grows."""
    yield _gpt2_step(job, fused=True)
    yield _gpt2_step(job, fused=False)


def _gpt2_step(job: Job, fused: bool) -> Model:
    config = json.loads((job.folder / "config.json").read_text())
    w = {k.removeprefix("transformer."): a for k, a in load_file(job.folder / "model.safetensors").items()}
    g, heads, dim = Graph(job), config["n_head"], config["n_embd"] // config["n_head"]
    ids, positions = g.input("ids", np.int64, [1, "new"]), g.input("positions", np.int64, [1, "new"])
    presents: list[str] = []

    def norm(x: str, name: str) -> str:
        epsilon = config["layer_norm_epsilon"]
        return g("LayerNormalization", x, w[f"{name}.weight"], w[f"{name}.bias"], epsilon=epsilon)

    def dense(x: str, name: str) -> str:
        return g("Add", g("MatMul", x, w[f"{name}.weight"]), w[f"{name}.bias"])

    def fused_attention(x: str, name: str) -> str:
        past = g.input(f"{name}.past", np.float32, [2, 1, heads, "old", dim])
        operands = x, w[f"{name}.weight"], w[f"{name}.bias"], "", past
        mixed, present = g("com.microsoft.Attention", *operands, outputs=2, num_heads=heads, unidirectional=1)
        presents.append(present)
        return mixed

    def attention(x: str, name: str) -> str:
        parts = g("Split", dense(x, name), [heads * dim] * 3, outputs=3, axis=2)
        q, *new = (g("Transpose", g("Reshape", p, [1, -1, heads, dim]), perm=[0, 2, 1, 3]) for p in parts)
        for kind, part in zip("kv", new):
            presents.append(
                g("Concat", g.input(f"{name}.{kind}", np.float32, [1, heads, "old", dim]), part, axis=2)
            )
        k, v = presents[-2:]
        scores = g("Mul", g("MatMul", q, g("Transpose", k, perm=[0, 1, 3, 2])), np.float32(dim**-0.5))
        visible = g("Slice", mask, [0], g("Gather", g("Shape", k), [2]), [2])
        mixed = g("MatMul", g("Softmax", g("Add", scores, visible)), v)
        return g("Reshape", g("Transpose", mixed, perm=[0, 2, 1, 3]), [1, -1, heads * dim])

    if not fused:
        length = job.sizes["prompt"] + job.sizes["new_tokens"]
        mask = g("Gather", np.triu(np.full((length, length), -1e9, np.float32), 1), positions)
    x = g("Add", g("Gather", w["wte.weight"], ids), g("Gather", w["wpe.weight"], positions))
    for layer in (f"h.{i}" for i in range(config["n_layer"])):
        mixed = (fused_attention if fused else attention)(norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn")
        x = g("Add", x, dense(mixed, f"{layer}.attn.c_proj"))
        hidden = dense(norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc")
        hidden = g("com.microsoft.FastGelu", hidden) if fused else g("Gelu", hidden, approximate="tanh")
        x = g("Add", x, dense(hidden, f"{layer}.mlp.c_proj"))
    logits = g("MatMul", norm(g("Gather", x, np.int64(-1), axis=1), "ln_f"), w["wte.weight"].T)
    return g.model(g("ArgMax", logits, axis=1), *presents, variant="fused" if fused else "standard")
