"""llama.cpp through its C interface, with and without flash attention."""

from __future__ import annotations

from functools import partial
from typing import Any

import llama_cpp
import numpy as np

from harness.engines import Cases, llama
from harness.job import Job

_settings = llama_cpp.llama_context_default_params()


def setup(threads: int, compiled: bool) -> None:
    llama_cpp.llama_backend_init()
    _settings.n_threads = _settings.n_threads_batch = threads


def _forward(context: Any, words: int, ids: np.ndarray, kept: int) -> np.ndarray:
    llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(context), 0, kept, -1)
    tokens = (llama_cpp.llama_token * len(ids))(*ids.tolist())
    if status := llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(tokens, len(ids))):
        raise RuntimeError(f"llama_decode gave {status}")
    return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(context, -1), (words,))


def llama_prefill(job: Job) -> Cases:
    path = bytes(job.folder / "model.gguf")
    model = llama_cpp.llama_model_load_from_file(path, llama_cpp.llama_model_default_params())
    words = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
    _settings.n_ctx = _settings.n_batch = job.inputs("ids")[0].shape[1]
    for flash, variant in enumerate(["default", "flash_attention"]):
        _settings.flash_attn_type = flash
        context = llama_cpp.llama_init_from_model(model, _settings)
        yield llama.case(job, partial(_forward, context, words), variant)
        llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)


llama_decode = llama_prefill
