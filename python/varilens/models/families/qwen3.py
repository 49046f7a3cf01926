"""Qwen3: Qwen2 with a norm on each head's queries and keys."""

from dataclasses import replace

from varilens.models.families import qwen2

FAMILY = replace(
    qwen2.FAMILY,
    model_types=("qwen3",),
    names=replace(qwen2.FAMILY.names, head_norms=("self_attn.q_norm", "self_attn.k_norm")),
    defaults=qwen2.DEFAULTS | {"head_dim": 128},
)
