"""Write tests/weights/samples with Python's `gguf`, `transformers` and `sentencepiece`.

Run from the repository's root, with the packages of benches/requirements.txt, gguf and sentencepiece.
"""

import io
import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import sentencepiece
import torch
from gguf import GGMLQuantizationType as Type
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

FOLDER = Path("tests/weights/samples")
# Where each block has its `f16`s. `gguf` cannot make these types, so their other bytes are random.
HALVES = {Type.Q4_K: [0, 2], Type.Q5_K: [0, 2], Type.Q6_K: [208], Type.Q2_K: [80, 82]}
MADE = [Type.F32, Type.F16, Type.BF16, Type.Q8_0, Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1]

CORPUS = ["the rain in the hills is thinner than the rain on the plain", "then 12 hens sat in there"] * 4
TEXT = "the rain, 120 hens  and a café\nthere"
TURNS = ["is it the 12 hens?", " and then the café "]
TEMPLATE = """{% for message in messages %}
    {% if loop.first %}{{ bos_token }}{% endif %}
{{ message.role + '\\n' + message['content'].strip() + eos_token }}
{% endfor %}
{% if add_generation_prompt %}assistant
{% endif %}"""
NAMES = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def types() -> None:
    """A tensor of each element type with what it expands to, and a value of each type."""
    rng = np.random.default_rng(0)
    floats = rng.standard_normal((2, 256), np.float32)
    writer = gguf.GGUFWriter(FOLDER / "types.gguf", "none")
    writer.add_custom_alignment(64)
    expanded = {"source": floats}
    for kind in MADE + list(HALVES):
        if kind in HALVES:
            data = rng.integers(0, 256, (2, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
            for at in HALVES[kind]:
                data[:, at : at + 2] = rng.uniform(-0.01, 0.01, (2, 1)).astype(np.float16).view(np.uint8)
        else:
            data = gguf.quantize(floats, kind)
        writer.add_tensor(kind.name, data, raw_dtype=kind)
        expanded[kind.name] = gguf.dequantize(data, kind)
    writer.add_tensor("I16", np.array([[[-3], [4]]], np.int16))
    for name in ["uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"]:
        limits = np.iinfo(name)
        getattr(writer, f"add_{name}")(name, int(limits.min or limits.max))
    writer.add_float32("float32", 0.25)
    writer.add_float64("float64", 0.1)
    writer.add_bool("bool", True)
    writer.add_string("string", "café")
    writer.add_array("strings", ["a", "", "bc"])
    writer.add_array("nested", [[1, 2], [3]])
    finish(writer)
    save_file(expanded, FOLDER / "types.safetensors")


def tiny_tokenizer() -> Any:
    core = Tokenizer(models.BPE())
    bytewise = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), bytewise])
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=272, special_tokens=["<s>", "</s>"], initial_alphabet=bytewise.alphabet()
    )
    core.train_from_iterator(CORPUS, trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )


def tiny_llama() -> Any:
    rope = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0}
    rope |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
    sizes = {"vocab_size": 272, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
    torch.manual_seed(0)
    config = LlamaConfig(
        **sizes, rope_parameters=rope, max_position_embeddings=128, rms_norm_eps=1e-2, eos_token_id=1
    )
    model = LlamaForCausalLM(config).eval()
    for weight in model.parameters():
        weight.data = (torch.randn_like(weight) * 0.2 + (weight.dim() == 1)).bfloat16().float()
    return model


def llama_gguf(model: Any, tokenizer: Any) -> None:
    """The same weights in two shards, with the names and the order of rows that llama.cpp has."""
    config = model.config
    writer = gguf.GGUFWriter(FOLDER / "llama.gguf", "llama", split_max_tensors=12)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(100.0)
    core = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(core["vocab"], key=core["vocab"].get))
    writer.add_token_types([gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.NORMAL] * (len(core["vocab"]) - 2))
    writer.add_token_merges([" ".join(pair) for pair in core["merges"]])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(1)
    writer.add_chat_template(TEMPLATE)
    unscaled = 100.0 ** -(np.arange(8, dtype=np.float32) / 8)
    writer.add_tensor("rope_freqs.weight", unscaled / model.model.rotary_emb.inv_freq.numpy())
    for key, weight in model.state_dict().items():
        data = weight.numpy()
        if "q_proj" in key or "k_proj" in key:
            data = data.reshape(-1, 2, 8, 32).swapaxes(1, 2).reshape(data.shape)
        kind = Type.BF16 if data.ndim == 2 else Type.F32
        writer.add_tensor(NAMES.get_name(key, [".weight"]), gguf.quantize(data, kind), raw_dtype=kind)
    finish(writer)


def llama() -> dict[str, Any]:
    model, tokenizer = tiny_llama(), tiny_tokenizer()
    # Its answers are then whole characters.
    model.lm_head.weight[[not tokenizer.decode(id).isascii() for id in range(len(tokenizer))]] = 0
    llama_gguf(model, tokenizer)
    ids = tokenizer(TEXT).input_ids
    logits = model(torch.tensor([ids])).logits[0, -1]
    messages, answers = [], []
    for turn in TURNS:
        messages.append({"role": "user", "content": turn})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        answer = model.generate(**prompt, max_new_tokens=8, do_sample=False)[0, prompt.input_ids.shape[1] :]
        answers.append(tokenizer.decode(answer, skip_special_tokens=True))
        messages.append({"role": "assistant", "content": answers[-1]})
    model.bfloat16().save_pretrained(FOLDER / "llama", max_shard_size="50KB")
    tokenizer.save_pretrained(FOLDER / "llama")
    (FOLDER / "llama/generation_config.json").unlink()
    words = FOLDER / "llama/tokenizer.json"
    words.write_text(json.dumps(json.loads(words.read_text())) + "\n")
    return {"ids": ids, "logits": logits.double().round(decimals=6).tolist(), "answers": answers}


def pieces() -> dict[str, Any]:
    """A file that has only a vocabulary of SentencePiece, as Llama 2 has."""
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=trained,
        model_type="bpe",
        vocab_size=300,
        byte_fallback=True,
        remove_extra_whitespaces=False,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    kinds = gguf.TokenType
    writer = gguf.GGUFWriter(FOLDER / "pieces.gguf", "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list([model.id_to_piece(number) for number in range(300)])
    writer.add_token_scores([model.get_score(number) for number in range(300)])
    writer.add_token_types([kinds.UNKNOWN] + [kinds.CONTROL] * 2 + [kinds.BYTE] * 256 + [kinds.NORMAL] * 41)
    finish(writer)
    return {"pieces": model.encode(TEXT)}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    types()
    with torch.no_grad():
        expected = {"text": TEXT, "turns": TURNS} | llama() | pieces()
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")
