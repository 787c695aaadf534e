"""Store what PyTorch gives for the layers of `shapewise::nn` and for the three pretrained networks.

Run from the repository's root, with the packages of benches/requirements.txt.
"""

import timm
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
GPT2 = "distilbert/distilgpt2"
TEXTS = ["A cat sleeps.", "The committee postponed its décision until after the winter holidays.", "ok"]
PROMPTS = ["The history of computing began long before", "She opened the door and saw a"]


def layers() -> dict[str, Tensor]:
    torch.manual_seed(0)
    net = nn.ModuleDict(
        {
            "linear": nn.Linear(12, 5),
            "projection": nn.Linear(12, 5, bias=False),
            "embedding": nn.Embedding(7, 12),
            "layer_norm": nn.LayerNorm(12),
            "rms_norm": nn.RMSNorm(12),
            "conv": nn.Conv2d(3, 4, 3, stride=2, padding=1),
            "plain_conv": nn.Conv2d(3, 4, 2, bias=False),
            "batch_norm": nn.BatchNorm2d(3),
            "attention": nn.MultiheadAttention(12, 3, batch_first=True),
        }
    )
    for tensor in net.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(-0.5, 0.5)
    net["batch_norm"].running_var.uniform_(0.5, 2)
    stored = {f"weights.{key}": value.clone() for key, value in net.state_dict().items()}
    x, context, images = torch.randn(2, 5, 12), torch.randn(2, 4, 12), torch.randn(2, 3, 7, 6)
    ids, mask = torch.randint(7, (2, 5)), torch.tensor([[True] * 4, [True, True, False, False]])
    future = torch.ones(5, 5, dtype=torch.bool).triu(1)
    stored |= {"x": x, "context": context, "images": images, "ids": ids, "mask": mask}
    stored |= {name: net[name](x) for name in ("linear", "projection", "layer_norm", "rms_norm")}
    stored |= {name: net[name].eval()(images) for name in ("conv", "plain_conv", "batch_norm")}
    return stored | {
        "embedding": net["embedding"](ids),
        "attention": net["attention"](x, context, context, key_padding_mask=~mask)[0],
        "causal": net["attention"](x, x, x, attn_mask=future)[0],
        "training": net["batch_norm"].train()(images),
        "running_mean": net["batch_norm"].running_mean,
        "running_var": net["batch_norm"].running_var,
    }


def more_layers() -> dict[str, Tensor]:
    torch.manual_seed(1)
    net = nn.ModuleDict(
        {
            "group_norm": nn.GroupNorm(2, 4),
            "conv1d": nn.Conv1d(4, 3, 3, stride=2, padding=1),
            "transpose1d": nn.ConvTranspose1d(4, 3, 4, stride=2, padding=1, bias=False),
            "transpose2d": nn.ConvTranspose2d(4, 3, 3, stride=2, padding=1, output_padding=1),
            "lstm": nn.LSTM(5, 3, batch_first=True),
        }
    )
    for tensor in net.state_dict().values():
        tensor.uniform_(-0.5, 0.5)
    stored = {f"weights.{key}": value.clone() for key, value in net.state_dict().items()}
    x, images = torch.randn(2, 4, 5), torch.randn(2, 4, 3, 2)
    stored |= {name: net[name](x) for name in ("conv1d", "transpose1d")}
    stored |= {name: net[name](images) for name in ("group_norm", "transpose2d")}
    with torch.enable_grad():
        outputs, (hidden, cell) = net["lstm"](x)
        (outputs.sin().sum() + cell.sum()).backward()
    stored |= {f"gradient.{key}": value.grad for key, value in net["lstm"].named_parameters()}
    return stored | {"x": x, "images": images, "lstm": outputs, "hidden": hidden[0], "cell": cell[0]}


def minilm() -> dict[str, Tensor]:
    batch = AutoTokenizer.from_pretrained(MINILM)(TEXTS, padding=True, return_tensors="pt")
    hidden = AutoModel.from_pretrained(MINILM)(**batch).last_hidden_state
    weights = batch["attention_mask"][..., None]
    vectors = nn.functional.normalize((hidden * weights).sum(1) / weights.sum(1), dim=1)
    return {"ids": batch["input_ids"], "mask": batch["attention_mask"].bool(), "vectors": vectors}


def pattern(*shape: int) -> Tensor:
    """Images that the Rust test makes too, so that they need not be stored."""
    n, c, i, j = torch.meshgrid(*map(torch.arange, shape), indexing="ij")
    return ((i * i + 3 * i * j + 7 * j + 31 * c + 57 * n) % 101) / 25 - 2


def resnet() -> dict[str, Tensor]:
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    return {"usual": model(pattern(1, 3, 224, 224)), "odd": model(pattern(2, 3, 75, 49))}


def gpt2() -> dict[str, Tensor]:
    """Greedy tokens without a cache, and every 16th logit after the prompts and at the last step."""
    model = AutoModelForCausalLM.from_pretrained(GPT2)
    ids = prompts = AutoTokenizer.from_pretrained(GPT2)(PROMPTS, return_tensors="pt")["input_ids"]
    steps = []
    for _ in range(20):
        steps.append(model(ids, use_cache=False).logits[:, -1])
        ids = torch.cat([ids, steps[-1].argmax(-1, keepdim=True)], 1)
    tokens = ids[:, prompts.shape[1] :]
    return {"prompts": prompts, "tokens": tokens, "first": steps[0][:, ::16], "last": steps[-1][:, ::16]}


if __name__ == "__main__":
    with torch.no_grad():
        for stem, make in {
            "imports/layers": layers,
            "imports/more_layers": more_layers,
            "models/minilm": minilm,
            "models/resnet": resnet,
            "models/gpt2": gpt2,
        }.items():
            save_file({key: value.contiguous() for key, value in make().items()}, f"tests/{stem}.safetensors")
