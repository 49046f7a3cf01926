"""Gemma 2: norms before and after each sublayer, soft caps, and a window in every other block."""

from dataclasses import replace

from varilens.models.families import llama
from varilens.models.families.description import Architecture, Config, Norm
from varilens.models.families.settings import read_positive, read_windows

DEFAULTS: Config = {
    "vocab_size": 256000,
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_hidden_layers": 26,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "max_position_embeddings": 8192,
    "query_pre_attn_scalar": 256,
    "sliding_window": 4096,
    "attn_logit_softcapping": 50.0,
    "final_logit_softcapping": 30.0,
    "tie_word_embeddings": True,
    "bos_token_id": 2,
    "eos_token_id": 1,
}


def read_blocks(config: Config, period: int) -> Architecture:
    """All but RoPE. Unless the config lists them, one block in `period` has no window."""

    def cap(key: str) -> float | None:
        return read_positive(config, key) if key in config else None

    a = llama.read_sizes(config, "hidden_activation", "gelu_pytorch_tanh")
    return replace(
        a,
        attention_scales=(read_positive(config, "query_pre_attn_scalar") ** -0.5,) * a.layers,
        embedding_scale=a.width**0.5,
        attention_cap=cap("attn_logit_softcapping"),
        logit_cap=cap("final_logit_softcapping"),
        windows=read_windows(config, a.layers, lambda block: (block + 1) % period != 0),
    )


def read_config(config: Config) -> Architecture:
    return llama.with_rope(read_blocks(config, period=2), config)


FAMILY = replace(
    llama.FAMILY,
    model_types=("gemma2",),
    norm=Norm.RMS_OFFSET,
    names=replace(
        llama.FAMILY.names,
        attention_after="post_attention_layernorm",
        mlp_norm="pre_feedforward_layernorm",
        mlp_after="post_feedforward_layernorm",
    ),
    read_config=read_config,
    defaults=DEFAULTS,
)
