"""Gemma 3 for text: Gemma 2 with normed queries and keys, and another RoPE in windowed blocks."""

from dataclasses import replace

from varilens.core.errors import UnsupportedError
from varilens.models.families import gemma2
from varilens.models.families.description import Architecture, Config
from varilens.models.families.rope import read_rope
from varilens.models.families.settings import read_count, read_section

_DEFAULTS = gemma2.DEFAULTS | {
    "vocab_size": 262208,
    "max_position_embeddings": 131072,
    "attn_logit_softcapping": None,
    "final_logit_softcapping": None,
}


def read_config(config: Config) -> Architecture:
    a = gemma2.read_blocks(config, read_count(config, "sliding_window_pattern", 6))
    if a.attention_cap:  # transformers reads it and never applies it, so its meaning is in doubt
        raise UnsupportedError("attn_logit_softcapping is not supported in Gemma 3")
    by_type = read_section(config, "rope_parameters")
    if by_type.keys() - {"full_attention", "sliding_attention"}:
        raise UnsupportedError("rope_parameters are supported in Gemma 3 only by layer type")
    shared = {"partial_rotary_factor": config.get("partial_rotary_factor", 1)}
    full = {"rope_theta": config.get("rope_theta", 1e6)} | read_section(by_type, "full_attention")
    full |= read_section(config, "rope_scaling")
    local = {"rope_theta": config.get("rope_local_base_freq", 1e4)}
    local |= read_section(by_type, "sliding_attention")
    far, near = (read_rope(shared | settings, a.head_size, a.context) for settings in (full, local))
    return replace(a, ropes=tuple(near if window else far for window in a.windows))


FAMILY = replace(
    gemma2.FAMILY,
    model_types=("gemma3_text",),
    names=replace(gemma2.FAMILY.names, head_norms=("self_attn.q_norm", "self_attn.k_norm")),
    read_config=read_config,
    defaults=_DEFAULTS,
)
