"""Converts a Llama or dense Granite repo with a byte-level BPE tokenizer to a Q8_0 GGUF, without torch."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

from soakd.common.errors import SoakdError
from soakd.storage.records import Json

Weights = NDArray[np.float32]
_Q8_BLOCK = 32
_USE_GGUF = "Name a GGUF of this model instead."
_ARCHITECTURES = {  # by the hub's `model_type`
    "llama": gguf.MODEL_ARCH.LLAMA,
    "granite": gguf.MODEL_ARCH.GRANITE,
    "granitemoehybrid": gguf.MODEL_ARCH.GRANITE,  # all of Granite 4, even with no experts and no Mamba layer
}


def _load(folder: Path, name: str) -> Json:
    loaded: Json = json.loads((folder / name).read_text("utf-8"))
    return loaded


def _pre_tokenizer(tokenizer: Json) -> str:
    """llama.cpp knows each way of splitting text by a name. A wrong one would quietly spoil answers."""
    declared = tokenizer.get("pre_tokenizer") or {}
    steps = declared.get("pretokenizers", [declared])
    kinds = [step.get("type") for step in steps]
    if kinds == ["Digits", "ByteLevel"]:
        return "smollm"
    if kinds == ["ByteLevel"]:
        return "gpt-2"
    if kinds == ["Split", "ByteLevel"] and r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+" in steps[0]["pattern"].get(
        "Regex", ""
    ):
        # The two split alike, but llama-bpe takes a word from the vocabulary without merging up to it.
        return "llama-bpe" if tokenizer["model"].get("ignore_merges", True) else "dbrx"
    raise SoakdError(f"soakd converts only byte-level BPE tokenizers that it knows. {_USE_GGUF}")


def _unconvertible_granite(config: Json) -> str | None:
    if config.get("num_local_experts"):
        return "a mixture-of-experts Granite"
    if config["model_type"] == "granitemoehybrid":
        # Where its config is silent, this type has Mamba layers and no rope.
        if set(config.get("layer_types") or ["mamba"]) - {"attention", "full_attention"}:
            return "a hybrid Granite, with Mamba layers"
        if config.get("position_embedding_type") != "rope":
            return "a Granite without rope"
    return None


def _architecture(config: Json) -> gguf.MODEL_ARCH:
    kind = str(config.get("model_type"))
    if kind.startswith("granite") and (variant := _unconvertible_granite(config)):
        raise SoakdError(f"It is {variant}, which soakd cannot convert. {_USE_GGUF}")
    if kind not in _ARCHITECTURES:
        raise SoakdError(
            f"Its architecture is {kind}, and soakd converts only llama and dense granite. {_USE_GGUF}"
        )
    return _ARCHITECTURES[kind]


def check_convertible(folder: Path) -> None:
    """Needs only the small files, so that it can refuse before the weights are fetched."""
    config = _load(folder, "config.json")
    _architecture(config)
    if (activation := config.get("hidden_act", "silu")) not in ("silu", "swish"):
        raise SoakdError(f"Its activation is {activation}, and soakd converts only silu. {_USE_GGUF}")
    rope = _rope(config)
    if rope.get("rope_type", rope.get("type", "default")) not in ("default", "llama3"):
        raise SoakdError(f"soakd cannot convert its kind of rope scaling. {_USE_GGUF}")
    _pre_tokenizer(_load(folder, "tokenizer.json"))
    _chat_template(folder)


def _rope(config: Json) -> Json:
    stated = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_theta": config.get("rope_theta", 10000), **stated}


def _chat_template(folder: Path) -> Any:
    if (separate := folder / "chat_template.jinja").exists():
        return separate.read_text("utf-8")
    if template := _load(folder, "tokenizer_config.json").get("chat_template"):
        return template
    raise SoakdError("It has no chat template. Choose an instruction-tuned model.")


def _heads(config: Json) -> tuple[int, int]:
    """Of queries, and of keys and values."""
    return config["num_attention_heads"], config.get("num_key_value_heads") or config["num_attention_heads"]


def _write_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    heads, shared_heads = _heads(config)
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config.get("shared_intermediate_size") or config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    rope = _rope(config)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(float(rope["rope_theta"]))
    if rope.get("rope_type") == "llama3":
        writer.add_tensor("rope_freqs.weight", llama3_rope_divisors(rope, head_size))


def _write_granite_scales(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_attention_scale(config.get("attention_multiplier", 1.0))
    writer.add_embedding_scale(config.get("embedding_multiplier", 1.0))
    writer.add_residual_scale(config.get("residual_multiplier", 1.0))
    writer.add_logit_scale(config.get("logits_scaling", 1.0))


def llama3_rope_divisors(rope: Json, head_size: int) -> Weights:
    """Slow rotations are divided by `factor`, fast ones are kept, and those between are blended."""
    wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, head_size, 2) / head_size)
    rotations = rope["original_max_position_embeddings"] / wavelengths
    kept = np.interp(rotations, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), dtype=np.float32)


def _write_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: Json) -> None:
    tokenizer = _load(folder, "tokenizer.json")
    entries = [(f"[PAD{number}]", gguf.TokenType.UNUSED) for number in range(config["vocab_size"])]
    for text, number in tokenizer["model"]["vocab"].items():
        entries[number] = (text, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        # Granite leaves some of its <|markers|> unflagged, and they would be printed as text.
        is_marker = added["special"] or re.fullmatch(r"<\|.*\|>", added["content"])
        kind = gguf.TokenType.CONTROL if is_marker else gguf.TokenType.USER_DEFINED
        entries[added["id"]] = (added["content"], kind)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pre_tokenizer(tokenizer))
    writer.add_token_list([text for text, _ in entries])
    writer.add_token_types([kind for _, kind in entries])
    special = gguf.SpecialVocab(folder, load_merges=True)
    special.chat_template = _chat_template(folder)
    special.add_to_gguf(writer, quiet=True)


def _read_weights(folder: Path) -> Iterator[tuple[str, Weights]]:
    for shard in sorted(folder.glob("model*.safetensors")):
        for name, tensor in SafetensorsLocal(shard).tensors.items():
            raw = tensor.mmap_bytes()
            if tensor.dtype == "BF16":
                values = gguf.quants.dequantize(raw, gguf.GGMLQuantizationType.BF16)
            else:
                values = raw.view({"F16": np.float16, "F32": np.float32}[tensor.dtype])
            yield name, np.asarray(values, dtype=np.float32).reshape(tensor.shape)


def interleave_rotary(weights: Weights, heads: int) -> Weights:
    """The hub rotates row i of a head with row i + half; llama.cpp rotates neighbouring rows."""
    head_size = len(weights) // heads
    within_head = np.arange(head_size).reshape(2, -1).T.ravel()
    return weights[np.add.outer(np.arange(heads) * head_size, within_head).ravel()]


def _in_llama_cpp_layout(name: str, weights: Weights, config: Json) -> Iterator[tuple[str, Weights]]:
    heads, shared_heads = _heads(config)
    if ".q_proj." in name or ".k_proj." in name:
        yield name, interleave_rotary(weights, heads if ".q_proj." in name else shared_heads)
    elif "shared_mlp.input_linear" in name:  # Granite 4 stacks two matrices in one
        for part, half in zip(("mlp.gate_proj", "mlp.up_proj"), np.split(weights, 2), strict=True):
            yield name.replace("shared_mlp.input_linear", part), half
    elif not name.endswith("inv_freq"):
        yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), weights


def convert(folder: Path, output: Path) -> None:
    config = _load(folder, "config.json")
    architecture = _architecture(config)
    writer = gguf.GGUFWriter(output, gguf.MODEL_ARCH_NAMES[architecture], use_temp_file=True)
    _write_shape(writer, config)
    if architecture == gguf.MODEL_ARCH.GRANITE:
        _write_granite_scales(writer, config)
    _write_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for stored in _read_weights(folder):
        for name, weights in _in_llama_cpp_layout(*stored, config):
            if not (gguf_name := names.get_name(name, try_suffixes=(".weight", ".bias"))):
                raise SoakdError(f"soakd does not know its tensor {name}. {_USE_GGUF}")
            quantized = weights.ndim == 2 and weights.shape[1] % _Q8_BLOCK == 0
            kind = gguf.GGMLQuantizationType.Q8_0 if quantized else gguf.GGMLQuantizationType.F32
            writer.add_tensor(gguf_name, gguf.quants.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
