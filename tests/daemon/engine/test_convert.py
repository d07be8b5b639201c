"""Converting a made-up Granite, and refusing its variants."""

import json

import gguf
import numpy as np
import pytest

from soakd.common.errors import SoakdError
from soakd.daemon.engine.convert import check_convertible, convert

WIDTH, HIDDEN = 32, 64
GRANITE_3 = {
    "model_type": "granite",
    "vocab_size": 5,
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5,
    "attention_multiplier": 0.125,
    "embedding_multiplier": 12,
    "residual_multiplier": 0.25,
    "logits_scaling": 4,
}
GRANITE_4 = GRANITE_3 | {
    "model_type": "granitemoehybrid",
    "layer_types": ["attention"],
    "position_embedding_type": "rope",
    "num_local_experts": 0,
    "intermediate_size": 7,  # of the experts, which it lacks
    "shared_intermediate_size": HIDDEN,
}
SPLIT = {"type": "Split", "pattern": {"Regex": r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+"}}


def write_repo(folder, config, tensors=None, *, ignore_merges=False):
    tokenizer = {
        "pre_tokenizer": {"pretokenizers": [SPLIT, {"type": "ByteLevel"}]},
        "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"], "ignore_merges": ignore_merges},
        "added_tokens": [
            {"id": 3, "content": "<|filename|>", "special": False},
            {"id": 4, "content": "<tool_call>", "special": False},
        ],
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    header, data = {}, b""
    for name, (rows, columns) in (tensors or {}).items():
        numbered = np.arange(rows, dtype=np.float32).repeat(columns).tobytes()  # each row holds its number
        place = {"shape": [rows, columns], "data_offsets": [len(data), len(data) + len(numbered)]}
        header[f"model.layers.0.{name}.weight"] = {"dtype": "F32", **place}
        data += numbered
    packed = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(packed).to_bytes(8, "little") + packed + data)


def converted(folder, config, tensors=None, **options):
    """The GGUF's fields, and the row numbers of each of its tensors."""
    write_repo(folder, config, {"self_attn.k_proj": (16, WIDTH)} | (tensors or {}), **options)
    check_convertible(folder)
    convert(folder, folder / "out.gguf")
    reader = gguf.GGUFReader(folder / "out.gguf")
    rows = {t.name: list(gguf.quants.dequantize(t.data, t.tensor_type)[:, 0].round()) for t in reader.tensors}
    return {name: field.contents() for name, field in reader.fields.items()}, rows


@pytest.mark.parametrize("config", [GRANITE_3, GRANITE_4], ids=["3", "4"])
def test_a_dense_granite_keeps_its_scales_and_has_its_rotary_rows_paired(tmp_path, config):
    fields, rows = converted(tmp_path, config)
    scales = ("attention.scale", "embedding_scale", "residual_scale", "logit_scale")
    assert [fields[f"granite.{name}"] for name in scales] == [0.125, 12, 0.25, 4]
    assert (fields["general.architecture"], fields["granite.feed_forward_length"]) == ("granite", HIDDEN)
    assert rows["blk.0.attn_k.weight"] == [0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15]


def test_the_stacked_matrix_is_the_gate_and_then_the_up_projection(tmp_path):
    mlp = {"shared_mlp.input_linear": (2 * HIDDEN, WIDTH), "shared_mlp.output_linear": (WIDTH, HIDDEN)}
    _, rows = converted(tmp_path, GRANITE_4, mlp)
    assert rows["blk.0.ffn_gate.weight"] == list(range(HIDDEN))
    assert rows["blk.0.ffn_up.weight"] == list(range(HIDDEN, 2 * HIDDEN))
    assert rows["blk.0.ffn_down.weight"] == list(range(WIDTH))


@pytest.mark.parametrize(("ignore_merges", "name"), [(False, "dbrx"), (True, "llama-bpe")])
def test_tokenizers_that_split_alike_are_told_apart_by_how_they_merge(tmp_path, ignore_merges, name):
    fields, _ = converted(tmp_path, GRANITE_4, ignore_merges=ignore_merges)
    assert fields["tokenizer.ggml.pre"] == name


def test_a_marker_is_hidden_and_a_tool_calls_tag_is_left_for_the_server_to_read(tmp_path):
    fields, _ = converted(tmp_path, GRANITE_4)
    assert fields["tokenizer.ggml.token_type"][3:] == [gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"layer_types": ["mamba", "attention"]}, "a hybrid Granite"),
        ({"layer_types": None}, "a hybrid Granite"),
        ({"num_local_experts": 64}, "a mixture-of-experts Granite"),
        ({"model_type": "granitemoe", "num_local_experts": 32}, "a mixture-of-experts Granite"),
        ({"position_embedding_type": "nope"}, "a Granite without rope"),
        ({"model_type": "granite_speech"}, "Its architecture is granite_speech"),
        ({"hidden_act": "gelu"}, "Its activation is gelu"),
    ],
)
def test_a_variant_that_would_convert_wrongly_is_refused_by_name(tmp_path, change, words):
    write_repo(tmp_path, GRANITE_4 | change)
    with pytest.raises(SoakdError, match=words):
        check_convertible(tmp_path)
