"""The workloads: default sizes, seeded inputs, reference outputs and checks."""

from harness.workloads import loops, narrow, programs, standard, training

WORKLOADS = standard.WORKLOADS | programs.WORKLOADS | training.WORKLOADS | loops.WORKLOADS | narrow.WORKLOADS

GROUPS = {
    "standard": list(standard.WORKLOADS),
    "large": [name for name in standard.WORKLOADS if name not in ("tiny_mlp", "covariance_step")],
    "models": ["minilm_1x16", "minilm_16x128", "resnet18", "gpt2_decode"],
    "programs": list(programs.WORKLOADS),
    "training": list(training.WORKLOADS),
    "loops": list(loops.WORKLOADS),
    "narrow": list(narrow.WORKLOADS),
    "llama": [name for name in narrow.WORKLOADS if name.startswith("llama")],
    "all": list(WORKLOADS),
}
