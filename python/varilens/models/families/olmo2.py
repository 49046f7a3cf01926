"""OLMo 2: each sublayer reads the stream as it is, and what it writes is normed."""

from dataclasses import replace

from varilens.models.families import llama

FAMILY = replace(
    llama.FAMILY,
    model_types=("olmo2",),
    names=replace(
        llama.FAMILY.names,
        attention_norm=None,
        head_norms=("self_attn.q_norm", "self_attn.k_norm"),
        attention_after="post_attention_layernorm",
        mlp_norm=None,
        mlp_after="post_feedforward_layernorm",
    ),
    norms_all_heads=True,
    defaults=llama.DEFAULTS
    | {"vocab_size": 50304, "rms_norm_eps": 1e-5, "bos_token_id": None, "eos_token_id": 50279},
)
