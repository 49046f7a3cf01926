"""Tiny random checkpoints of each family, written by transformers, and its results on them."""

import json
from copy import deepcopy
from functools import cache

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from tests import tiny

SWITCH = 20  # LongRoPE's angles change for texts longer than this
SLIDING, FULL = "sliding_attention", "full_attention"
_COMMON = {
    "vocab_size": tiny.VOCABULARY,
    "hidden_size": tiny.WIDTH,
    "intermediate_size": 37,
    "num_hidden_layers": tiny.LAYERS,
    "num_attention_heads": 2,
    "max_position_embeddings": tiny.CONTEXT,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "pad_token_id": 0,
}
_GROUPED = {"num_attention_heads": 4, "num_key_value_heads": 2}
_GEMMA = _GROUPED | {"head_dim": 8, "query_pre_attn_scalar": 5, "sliding_window": 7}
_QWEN = _GROUPED | {"use_sliding_window": True, "sliding_window": 7}
_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}

# Configs in the spellings of the published ones. Windows are short, and caps low enough to bite.
CASES = {
    "gpt_neox": {"model_type": "gpt_neox", "rotary_pct": 0.5, "rotary_emb_base": 50},
    "mistral": {"model_type": "mistral", "sliding_window": 7} | _GROUPED,
    "qwen2": {"model_type": "qwen2", "max_window_layers": 1} | _QWEN,
    "qwen3": _QWEN
    | {
        "model_type": "qwen3",
        "head_dim": 10,
        "layer_types": [SLIDING, FULL, SLIDING],
        "rope_theta": 30.0,
        "rope_scaling": _YARN,
        "tie_word_embeddings": True,
    },
    "phi3": {
        "model_type": "phi3",
        "num_key_value_heads": 1,
        "sliding_window": 9,
        "partial_rotary_factor": 0.5,
        "original_max_position_embeddings": SWITCH,
        "rope_scaling": {
            "type": "longrope",
            "short_factor": [1.0, 1.2, 1.5],
            "long_factor": [2.0, 3.0, 5.0],
        },
    },
    "olmo2": {"model_type": "olmo2", "rope_theta": 500.0} | _GROUPED,
    "gemma2": _GEMMA
    | {"model_type": "gemma2", "attn_logit_softcapping": 1.5, "final_logit_softcapping": 4.0},
    "gemma3_text": _GEMMA
    | {
        "model_type": "gemma3_text",
        "sliding_window_pattern": 2,
        "rope_theta": 900.0,
        "rope_local_base_freq": 20.0,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
}
_tokenizer = cache(tiny.tokenizer)


def write(folder, case, dtype=torch.float32, *, respelled=False, **options):
    """A model of one of `CASES`. With `respelled`, its config is as transformers now writes it."""
    entries = _COMMON | CASES[case] | options
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**deepcopy(entries)))
    generator = torch.Generator().manual_seed(0)
    for name, tensor in model.requires_grad_(False).named_parameters():
        noise = torch.randn(tensor.shape, generator=generator)
        if tensor.ndim == 1:  # gains and biases, moved off their initial values
            tensor += 0.2 * noise
        else:
            tensor.copy_(noise / tensor.shape[1] ** (0.25 if "embed" in name else 0.5))
    model.to(dtype).save_pretrained(folder)
    if not respelled:
        (folder / "config.json").write_text(json.dumps(entries))
    _tokenizer().save(str(folder / "tokenizer.json"))
    return folder


def peer(folder):
    """Attention is eager, since transformers' other kinds may skip the soft cap."""
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float64, attn_implementation="eager", output_loading_info=True
    )
    assert not report["missing_keys"] and not report["unexpected_keys"], report
    return model.requires_grad_(False)


def run(model, ids):
    """A peer's stream at every layer, the last before the final norm; and its logits."""
    base, last = model.base_model, []
    final_norm = base.norm if hasattr(base, "norm") else base.final_layer_norm
    with final_norm.register_forward_pre_hook(lambda _, inputs: last.extend(inputs)):
        output = model(torch.tensor([list(ids)]), output_hidden_states=True, use_cache=False)
    states = [state[0].numpy() for state in (*output.hidden_states[:-1], *last)]
    return states, output.logits[0].numpy()
