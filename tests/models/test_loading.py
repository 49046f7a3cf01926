"""Checkpoints, and every option against transformers."""

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from transformers import AutoModelForCausalLM

import varilens as vl
from tests import tiny
from varilens.core.display import token_label
from varilens.core.errors import UnsupportedError
from varilens.models.families.registry import describe
from varilens.models.tables import load_table

IDS = np.arange(1, 41) * 11
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}


@pytest.mark.parametrize(
    ("family", "options"),
    [
        (tiny.gpt2, {}),
        (tiny.gpt2, {"activation_function": "gelu", "n_inner": 19}),
        (tiny.gpt2, {"activation_function": "relu", "tie_word_embeddings": False}),
        (tiny.gpt2, {"scale_attn_weights": False}),
        (tiny.gpt2, {"scale_attn_by_inverse_layer_idx": True}),
        (tiny.llama, {}),
        (tiny.llama, {"num_key_value_heads": 4, "head_dim": 10, "tie_word_embeddings": False}),
        (tiny.llama, {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu_pytorch_tanh"}),
        (tiny.llama, {"model_type": "qwen2", "num_key_value_heads": 1}),
        (tiny.llama, {"model_type": "mistral", "sliding_window": 50}),
        (tiny.llama, {"rope_scaling": {"type": "linear", "factor": 3.0}}),
        (tiny.llama, {"rope_parameters": {"rope_type": "default", "rope_theta": 20.0}}),
        (tiny.llama, {"rope_scaling": LLAMA3 | {"original_max_position_embeddings": 60}}),
    ],
)
def test_each_option_agrees_with_transformers(tmp_path, family, options):
    tiny.write(tmp_path, *family(**options))
    peer = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float64)
    # Even in float64, transformers runs Llama's RMSNorm and RoPE in float32.
    tolerance = 1e-10 if family is tiny.gpt2 else 1e-4
    wanted = peer(torch.tensor(IDS[None])).logits[0].detach()
    assert_allclose(vl.load_model(tmp_path).logits(IDS), wanted, atol=tolerance, rtol=0)


def test_the_last_layer_is_before_the_final_norm(gpt2):
    peer = AutoModelForCausalLM.from_pretrained(gpt2.name, dtype=torch.float64).requires_grad_(
        False
    )
    theirs = peer(torch.tensor(IDS[None]), output_hidden_states=True).hidden_states
    ours = gpt2.residuals(IDS, [2, 3], "none", keep_first=True)
    assert_allclose(ours[2], theirs[2][0], atol=1e-11)
    assert_allclose(peer.transformer.ln_f(torch.tensor(ours[3].values)), theirs[3][0], atol=1e-11)
    assert np.abs(ours[3].values - theirs[3][0].numpy()).max() > 1


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
@pytest.mark.parametrize("prefix", ["", "transformer."])
def test_precisions_shards_prefixes_and_buffers(tmp_path, dtype, prefix):
    config, tensors = tiny.gpt2()
    rounded = {name: tensor.astype(dtype) for name, tensor in tensors.items()}
    stored = {name.replace("transformer.", prefix): tensor for name, tensor in rounded.items()}
    stored[f"{prefix}h.0.attn.bias"] = np.tri(64)[None, None]
    odd = tiny.write(tmp_path / "odd", config, stored, dtype, shards=3)
    clean = tiny.write(tmp_path / "clean", config, rounded, np.float64)
    assert_array_equal(vl.load_model(odd).logits(IDS), vl.load_model(clean).logits(IDS))
    assert_array_equal(load_table(odd).values, rounded["transformer.wte.weight"].astype(np.float32))


@pytest.mark.parametrize(
    "name", ["gpt_neox.embed_in.weight", "bert.embeddings.word_embeddings.weight"]
)
def test_other_families_give_their_table_and_need_no_other_shard(tmp_path, rng, name):
    table = rng.normal(size=(600, 8))
    tiny.write(tmp_path, {"model_type": "bert"}, {name: table, "other.weight": table}, shards=2)
    (tmp_path / "part1.safetensors").unlink()
    assert_allclose(load_table(tmp_path).values, table, rtol=1e-6)


@pytest.mark.parametrize(
    ("model_type", "options", "named"),
    [
        ("bert", {}, "'bert' is not supported"),
        ("gemma3", {}, "'gemma3' is not supported"),
        ("llama", {"rope_scaling": {"rope_type": "dynamic", "factor": 2}}, "dynamic"),
        ("qwen2", {"rope_scaling": {"mrope_section": [1, 2]}}, "mrope_section"),
        ("llama", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ("llama", {"use_sliding_window": True}, "use_sliding_window"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("llama", {"auto_map": {"AutoModel": "code.Model"}}, "auto_map"),
        ("llama", {"hidden_act": "mish"}, "mish"),
        ("llama", {"is_causal": False}, "is_causal"),
        ("llama", {"per_layer_config": {"1": {"head_dim": 4}}}, "per_layer_config"),
        ("llama", {"layer_types": ["sliding_attention"] * 32}, "layer_types"),
        ("qwen3", {"layer_types": ["linear_attention"] * 32}, "linear_attention"),
        ("qwen3", {"architectures": ["Qwen3ForSequenceClassification"]}, "Classification"),
        ("gpt_neox", {"attention_bias": False}, "attention_bias"),
        ("gpt_neox", {"rope_theta": 5.0}, "rope_theta"),
        ("gemma2", {"hidden_activation": "relu2"}, "relu2"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3_text", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
        ("gemma3_text", {"rope_parameters": {"rope_theta": 5.0}}, "rope_parameters"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(model_type, options, named):
    with pytest.raises(UnsupportedError, match=named):
        describe({"model_type": model_type} | options)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"model_type": None}, "model_type"),
        ({"architectures": [3]}, "architectures"),
        ({"hidden_act": 3}, "hidden_act"),
        ({"rope_scaling": "linear"}, "rope_scaling"),
        ({"rope_scaling": {"type": "linear"}}, "factor"),
        ({"rope_scaling": {"type": "longrope", "short_factor": [1.0]}}, "short_factor"),
        ({"layer_types": ["full_attention"]}, "layer_types"),
        ({"model_type": "mistral", "sliding_window": 0}, "sliding_window"),
        ({"model_type": "phi3", "partial_rotary_factor": 2}, "partial_rotary_factor"),
        ({"model_type": "gpt_neox", "rotary_emb_base": float("nan")}, "rotary_emb_base"),
        ({"intermediate_size": 38}, "gate_proj.weight has shape"),
        ({"num_hidden_layers": 4}, "lacks the tensor"),
    ],
)
def test_a_broken_config_is_not_taken_for_an_unsupported_one(tmp_path, options, named):
    config, tensors = tiny.llama()
    with pytest.raises(vl.InputError, match=named) as raised:
        vl.load_model(tiny.write(tmp_path, config | options, tensors))
    assert not isinstance(raised.value, UnsupportedError)


def test_broken_folders(tmp_path):
    with pytest.raises(vl.InputError, match=r"no config\.json"):
        vl.load_model(tmp_path)
    weights = tiny.write(tmp_path, *tiny.gpt2()) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(vl.InputError, match="truncated"):
        load_table(tmp_path)
    weights.rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(vl.InputError, match="no safetensors"):
        load_table(tmp_path)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        ("GatedRepoError", "gated"),
        ("RepositoryNotFoundError", "check the name"),
        ("LocalEntryNotFoundError", "connection"),
    ],
)
def test_hub_failures(monkeypatch, error, message):
    import huggingface_hub

    def fail(*_, **__):
        kind = getattr(huggingface_hub.errors, error)
        raise kind.__new__(kind)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(vl.InputError, match=message):
        vl.load_model("nobody/nothing")


def test_every_token_looks_different_and_visible(gpt2_folder):
    labels = list(map(token_label, load_table(gpt2_folder).tokens))
    assert len(set(labels)) == tiny.VOCABULARY
    assert all(
        label.isprintable() and " " not in label and "\ufffd" not in label for label in labels
    )
    assert {r"\xe2", r"\n", "␣", "␣the"} <= set(labels)
