"""PyTorch: eager, or torch.compile with static shapes and frozen (pre-packed) weights."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from harness.engines import Case, Cases, training
from harness.job import Job
from harness.workloads import models
from harness.workloads.base import ADAM_B1, ADAM_B2, ADAM_EPS, ADAM_LR, LAYER_NORM_EPS
from harness.workloads.programs import INTEREST, SOFTENING, diffuse
from harness.workloads.training import conv_loss, transformer_loss

COMPILED_SKIPS = {"unique", "partition"}  # data-dependent shapes fall back to the eager kernels
_compiled = False


def setup(threads: int, compiled: bool) -> None:
    global _compiled
    _compiled = compiled
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    if compiled:
        from torch._inductor import config

        config.freezing = True


def _tensors(job: Job, *names: str) -> list[Tensor]:
    return [torch.from_numpy(a) for a in job.inputs(*names)]


def _case(fn: Callable[..., Any], *args: Tensor, variant: str = "default") -> Case:
    if _compiled:
        torch.compiler.reset()
        fn = torch.compile(fn, dynamic=False)
    return Case(lambda: fn(*args), variant)


def _linear(job: Job, layer: int) -> nn.Linear:
    w, b = _tensors(job, f"w{layer}", f"b{layer}")
    linear = nn.Linear(*w.shape)
    linear.weight, linear.bias = nn.Parameter(w.T.contiguous()), nn.Parameter(b)
    return linear


def tiny_mlp(job: Job) -> Cases:
    x, w1, b1, w2, b2, w3, b3 = _tensors(job, "x", "w1", "b1", "w2", "b2", "w3", "b3")
    yield _case(lambda x: b3.addmm(b2.addmm(b1.addmm(x, w1).tanh_(), w2).tanh_(), w3), x)


def covariance_step(job: Job) -> Cases:
    yield _case(lambda f, p, q: q.addmm(f.mm(p), f.T), *_tensors(job, "f", "p", "q"))


def mlp(job: Job) -> Cases:
    net = nn.Sequential(_linear(job, 1), nn.ReLU(inplace=True), _linear(job, 2), nn.Softmax(1))
    yield _case(net.eval(), *_tensors(job, "x"))


def gelu_chain(job: Job) -> Cases:
    args = _tensors(job, "x", "y", "a", "b")
    yield _case(lambda x, y, a, b: F.gelu(torch.addcmul(b, x, a), approximate="tanh").mul_(y), *args)


def layer_norm(job: Job) -> Cases:
    args = _tensors(job, "x", "r", "gain", "bias")
    yield _case(lambda x, r, gain, bias: F.layer_norm(x + r, gain.shape, gain, bias, LAYER_NORM_EPS), *args)


def cross_entropy(job: Job) -> Cases:
    yield _case(lambda logits, labels: F.cross_entropy(logits, labels), *_tensors(job, "logits", "labels"))


def nearest_centroid(job: Job) -> Cases:
    args = _tensors(job, "x", "c")
    yield _case(lambda x, c: (x[:, None] - c).square().sum(2).argmin(1), *args, variant="direct")
    yield _case(lambda x, c: (c * c).sum(1).addmm(x, c.T, alpha=-2).min(1).indices, *args, variant="gemm")


def embedding_bag(job: Job) -> Cases:
    args, size = _tensors(job, "table", "ids"), job.sizes["bag_size"]
    yield _case(lambda table, ids: F.embedding_bag(ids, table, mode="mean"), *args, variant="mean")
    yield _case(lambda table, ids: F.embedding_bag(ids, table, mode="sum").div_(size), *args, variant="sum")
    yield _case(lambda table, ids: F.embedding(ids, table).mean(1), *args, variant="gather")


def unique(job: Job) -> Cases:
    yield _case(lambda x: torch.unique(x, sorted=False, return_inverse=True), *_tensors(job, "x"))


def partition(job: Job) -> Cases:
    def mask(x: Tensor, ids: Tensor) -> list[Tensor]:
        return [x.index_select(0, (ids == p).nonzero()[:, 0]) for p in range(parts)]

    def sort(x: Tensor, ids: Tensor) -> list[Tensor]:
        return x.index_select(0, ids.argsort(stable=True)).split(ids.bincount(minlength=parts).tolist())

    parts = job.sizes["parts"]
    for fn in mask, sort:
        yield _case(fn, *_tensors(job, "x", "ids"), variant=fn.__name__)


def matmul(job: Job) -> Cases:
    yield _case(lambda a, b: a @ b, *_tensors(job, "a", "b"))


def attention(job: Job) -> Cases:
    yield _case(lambda q, k, v: F.scaled_dot_product_attention(q, k, v), *_tensors(job, "q", "k", "v"))


def minilm(job: Job) -> Cases:
    yield _case(models.minilm(), *_tensors(job, "ids", "mask"))


def resnet18(job: Job) -> Cases:
    (x,) = _tensors(job, "x")
    net = models.resnet18()
    if not _compiled:  # freezing folds the batch norms by itself
        from torch.fx.experimental.optimization import fuse

        net = fuse(net)
    net = net.to(memory_format=torch.channels_last)
    yield _case(lambda x: net(x.contiguous(memory_format=torch.channels_last)), x)


def gpt2_decode(job: Job) -> Cases:
    model, (prompt,) = models.gpt2(), _tensors(job, "ids")

    def step(ids: Tensor, cache: Any) -> tuple[Tensor, Any]:
        out = model(ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
        return out.logits.argmax(-1), out.past_key_values

    if _compiled:
        torch.compiler.reset()
        step = torch.compile(step, dynamic=True)  # the cache grows

    def run() -> Tensor:  # a bare loop, without the overhead of generate()
        ids, cache, tokens = prompt, None, []
        for _ in range(job.sizes["new_tokens"]):
            ids, cache = step(ids, cache)
            tokens.append(ids[0])
        return torch.cat(tokens)

    yield Case(run)


def _training(
    loss_of: Callable[..., Tensor],
    params: Iterable[Tensor],
    xs: Iterable[Tensor],
    ys: Tensor,
    variant: str = "default",
) -> Case:
    adam = torch.optim.Adam(params, ADAM_LR, (ADAM_B1, ADAM_B2), ADAM_EPS, fused=True)
    batches = itertools.cycle(zip(xs, ys))
    if _compiled:  # forward and backward; the optimiser is one fused kernel already
        torch.compiler.reset()
        loss_of = torch.compile(loss_of, dynamic=False)

    @torch.enable_grad()
    def step() -> Tensor:
        adam.zero_grad()
        loss = loss_of(*next(batches))
        loss.backward()
        adam.step()
        return loss.detach()

    return training(step, variant)


def _parameters(job: Job) -> dict[str, Tensor]:
    return {name: nn.Parameter(torch.from_numpy(a)) for name, a in job.parameters().items()}


def train_step(job: Job) -> Cases:
    net = nn.Sequential(_linear(job, 1), nn.ReLU(), _linear(job, 2))
    yield _training(lambda x, y: F.cross_entropy(net(x), y), net.parameters(), *_tensors(job, "x", "y"))


def conv_train_step(job: Job) -> Cases:
    def channels_last(x: Tensor, y: Tensor) -> Tensor:
        return conv_loss(p, x.contiguous(memory_format=torch.channels_last), y)

    p = _parameters(job)
    yield _training(partial(conv_loss, p), p.values(), *_tensors(job, "x", "y"))
    p = _parameters(job)
    xs, ys = _tensors(job, "x", "y")
    yield _training(channels_last, p.values(), xs, ys, "channels_last")


def transformer_train_step(job: Job) -> Cases:
    p = _parameters(job)
    loss_of = partial(transformer_loss, p, heads=job.sizes["heads"])
    yield _training(loss_of, p.values(), *_tensors(job, "x", "y"))


def swiglu(job: Job) -> Cases:
    gain, *weights = _tensors(job, "gain", "gate", "up", "down")
    gate, up, down = (nn.Parameter(w.T.contiguous()) for w in weights)

    def fn(x: Tensor) -> Tensor:
        h = F.rms_norm(x, gain.shape, gain, LAYER_NORM_EPS)
        return x + F.linear(F.silu(F.linear(h, gate)) * F.linear(h, up), down)

    yield _case(fn, *_tensors(job, "x"))


def rotary(job: Job) -> Cases:
    def fn(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        a, b = x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    yield _case(fn, *_tensors(job, "x", "cos", "sin"))


def column_softmax(job: Job) -> Cases:
    yield _case(lambda x: x.softmax(0), *_tensors(job, "x"))


def stencil(job: Job) -> Cases:
    yield _case(diffuse, *_tensors(job, "u"))


def nbody(job: Job) -> Cases:
    def pairs(position: Tensor, mass: Tensor) -> Tensor:
        d = position - position[:, None]
        return (d * (mass * ((d * d).sum(2) + SOFTENING).rsqrt() ** 3)[..., None]).sum(1)

    def planes(position: Tensor, mass: Tensor) -> Tensor:
        x, y, z = (p - p[:, None] for p in position.T.contiguous())
        pull = mass * (x * x + y * y + z * z + SOFTENING).rsqrt() ** 3
        return torch.stack([(d * pull).sum(1) for d in (x, y, z)], 1)

    for fn in pairs, planes:
        yield _case(fn, *_tensors(job, "position", "mass"), variant=fn.__name__)


def lstm_cell(job: Job) -> Cases:
    wx, wh, b = _tensors(job, "wx", "wh", "b")
    cell = nn.LSTMCell(len(wx), len(wh))
    cell.load_state_dict({"weight_ih": wx.T, "weight_hh": wh.T, "bias_ih": b, "bias_hh": torch.zeros_like(b)})
    yield _case(lambda x, h, c: cell(x, (h, c)), *_tensors(job, "x", "h", "c"))


def depthwise_conv(job: Job) -> Cases:
    x, w, b = _tensors(job, "x", "w", "b")
    yield _case(lambda x: F.relu6(F.conv2d(x, w, b, padding=1, groups=len(w)), inplace=True), x)


def statistics(job: Job) -> Cases:
    def fn(x: Tensor) -> list[Tensor]:
        mean = x.mean(0)
        d = x - mean
        std = d.square().mean(0).sqrt()
        return [mean, std, (d**3).mean(0) / std**3, x.amin(0), x.amax(0)]

    yield _case(fn, *_tensors(job, "x"))


def black_scholes(job: Job) -> Cases:
    def cdf(z: Tensor) -> Tensor:
        return 0.5 + 0.5 * (z * math.sqrt(0.5)).erf()

    def fn(spot: Tensor, strike: Tensor, years: Tensor, volatility: Tensor) -> Tensor:
        spread = volatility * years.sqrt()
        d = ((spot / strike).log() + INTEREST * years) / spread + spread / 2
        return spot * cdf(d) - strike * (-INTEREST * years).exp() * cdf(d - spread)

    yield _case(fn, *_tensors(job, "spot", "strike", "years", "volatility"))


def cosine_top_k(job: Job) -> Cases:
    def fn(q: Tensor, corpus: Tensor) -> tuple[Tensor, ...]:
        return tuple((F.normalize(q) @ corpus.T / corpus.norm(dim=1)).topk(job.sizes["k"]))

    yield _case(fn, *_tensors(job, "q", "corpus"))
