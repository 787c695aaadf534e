"""The workloads: default sizes, seeded inputs, reference outputs and checks."""

from harness.workloads import imported, loops, narrow, programs, standard, training

WORKLOADS = standard.WORKLOADS | programs.WORKLOADS | training.WORKLOADS | loops.WORKLOADS | narrow.WORKLOADS
WORKLOADS |= imported.WORKLOADS | imported.NARROW

GROUPS = {
    "standard": list(standard.WORKLOADS),
    "large": [name for name in standard.WORKLOADS if name not in ("tiny_mlp", "covariance_step")],
    "models": ["minilm_1x16", "minilm_16x128", "resnet18", "gpt2_decode"],
    "programs": list(programs.WORKLOADS),
    "training": list(training.WORKLOADS),
    "loops": list(loops.WORKLOADS),
    "narrow": list(narrow.WORKLOADS),
    "llama": [name for name in narrow.WORKLOADS if name.startswith("llama")],
    "imported": list(imported.WORKLOADS),
    "imported_bf16": [name for name in imported.NARROW if name.endswith("bf16")],
    "imported_q8": [name for name in imported.NARROW if name.endswith("q8")],
    "all": list(WORKLOADS),
}
