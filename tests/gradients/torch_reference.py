"""Writes the references in `samples/`, from PyTorch. Run it with no arguments.

`block.safetensors` has the weights of a small transformer block, a batch, and the losses of twenty
Adam steps. `optimisers.safetensors` has where each optimiser takes a vector in ten steps.
"""

from pathlib import Path

import torch
from safetensors.torch import save_file

SAMPLES = Path(__file__).parent / "samples"


def block() -> dict[str, torch.Tensor]:
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, 0.0, "gelu", batch_first=True, norm_first=True)
    x, y = torch.randn(2, 3, 6, 16)
    saved = {f"block.{name}": weight.clone() for name, weight in layer.state_dict().items()}
    mask = torch.nn.Transformer.generate_square_subsequent_mask(6)
    adam = torch.optim.Adam(layer.parameters(), 1e-2)
    losses = []
    for _ in range(20):
        adam.zero_grad()
        loss = torch.nn.functional.mse_loss(layer(x, mask, is_causal=True), y)
        loss.backward()
        adam.step()
        losses.append(loss.item())
    return saved | {"x": x.clone(), "y": y.clone(), "losses": torch.tensor(losses)}


def optimisers() -> dict[str, torch.Tensor]:
    start = torch.randn(5, dtype=torch.float64)
    saved = {"start": start}
    for name, make in {
        "sgd": lambda p: torch.optim.SGD([p], 0.05, momentum=0.8),
        "adam": lambda p: torch.optim.Adam([p], 0.05),
        "adamw": lambda p: torch.optim.AdamW([p], 0.05, weight_decay=0.3),
    }.items():
        point = start.clone().requires_grad_()
        optimiser = make(point)
        for _ in range(10):
            optimiser.zero_grad()
            (point**4 + point.sin()).sum().backward()
            optimiser.step()
        saved[name] = point.detach()
    return saved


if __name__ == "__main__":
    torch.manual_seed(0)
    SAMPLES.mkdir(exist_ok=True)
    save_file(block(), SAMPLES / "block.safetensors")
    save_file(optimisers(), SAMPLES / "optimisers.safetensors")
