"""Adam steps of a convolutional network and of a transformer block. The reference is PyTorch in f64.

Every input but `x` and `y` is a parameter. Calls cycle through the batches of `x` and `y`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from harness.workloads.base import (
    ADAM_B1,
    ADAM_B2,
    ADAM_EPS,
    ADAM_LR,
    CHECKED_STEPS,
    LAYER_NORM_EPS,
    Arrays,
    Problem,
    Random,
    Workload,
)


def conv_loss(p: dict[str, Any], x: Any, y: Any) -> Any:
    import torch.nn.functional as F

    x = F.max_pool2d(F.conv2d(x, p["w1"], p["b1"], padding=1).relu(), 2)
    x = F.max_pool2d(F.conv2d(x, p["w2"], p["b2"], padding=1).relu(), 2)
    return F.cross_entropy(p["b3"].addmm(x.flatten(1), p["w3"]), y)


def transformer_loss(p: dict[str, Any], x: Any, y: Any, heads: int) -> Any:
    import torch.nn.functional as F

    def norm(x: Any, name: str) -> Any:
        return F.layer_norm(x, x.shape[-1:], p[f"{name}.gain"], p[f"{name}.bias"], LAYER_NORM_EPS)

    def dense(x: Any, name: str) -> Any:
        return F.linear(x, p[f"{name}.w"].T, p[f"{name}.b"])

    q, k, v = dense(norm(x, "norm1"), "qkv").unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    x = x + dense(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2), "out")
    x = x + dense(F.gelu(dense(norm(x, "norm2"), "up"), approximate="tanh"), "down")
    return F.mse_loss(x, y)


def _trained(loss_of: Callable[..., Any], start: Arrays, xs: np.ndarray, ys: np.ndarray) -> Problem:
    import torch

    params = {name: torch.tensor(a, requires_grad=True) for name, a in start.items()}
    adam = torch.optim.Adam(params.values(), ADAM_LR, (ADAM_B1, ADAM_B2), ADAM_EPS)
    losses = []
    for step in range(CHECKED_STEPS):
        adam.zero_grad()
        loss = loss_of(params, torch.from_numpy(xs[step % len(xs)]), torch.from_numpy(ys[step % len(ys)]))
        loss.backward()
        adam.step()
        losses.append(loss.detach().numpy())
    return {"x": xs, "y": ys, **start}, losses


def conv_train_step(r: Random, batch: int, side: int, channels: int, classes: int, batches: int) -> Problem:
    xs, ys = r.normal(batches, batch, 3, side, side), r.ints(classes, batches, batch)
    start = {
        "w1": r.normal(channels, 3, 3, 3, scale=27**-0.5),
        "b1": r.normal(channels, scale=0.1),
        "w2": r.normal(2 * channels, channels, 3, 3, scale=(9 * channels) ** -0.5),
        "b2": r.normal(2 * channels, scale=0.1),
        "w3": r.weight(2 * channels * (side // 4) ** 2, classes),
        "b3": r.normal(classes, scale=0.1),
    }
    return _trained(conv_loss, start, xs, ys)


def transformer_train_step(
    r: Random, batch: int, seq: int, heads: int, head_dim: int, hidden: int, batches: int
) -> Problem:
    dim = heads * head_dim
    xs, ys = r.normal(batches, batch, seq, dim), r.normal(batches, batch, seq, dim)
    start = {}
    for name in "norm1", "norm2":
        start[f"{name}.gain"], start[f"{name}.bias"] = r.uniform(0.5, 1.5, dim), r.normal(dim, scale=0.1)
    for name, m, n in ("qkv", dim, 3 * dim), ("out", dim, dim), ("up", dim, hidden), ("down", hidden, dim):
        start[f"{name}.w"], start[f"{name}.b"] = r.weight(m, n), r.normal(n, scale=0.1)
    return _trained(partial(transformer_loss, heads=heads), start, xs, ys)


WORKLOADS = {
    "conv_train_step": Workload(
        conv_train_step, dict(batch=32, side=32, channels=32, classes=10, batches=32)
    ),
    "transformer_train_step": Workload(
        transformer_train_step, dict(batch=8, seq=128, heads=4, head_dim=64, hidden=1024, batches=8)
    ),
}
