"""Llama, whose layout most later families start from."""

from dataclasses import replace

from varilens.core.arrays import MAX_WIDTH
from varilens.core.checks import real_number
from varilens.core.errors import InputError
from varilens.models.families.description import Architecture, Config, Family, TensorNames
from varilens.models.families.rope import read_rope, rope_settings
from varilens.models.families.settings import MAX_LAYERS, read_activation, read_count

DEFAULTS: Config = {
    "vocab_size": 32000,
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "tie_word_embeddings": False,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def read_config(config: Config) -> Architecture:
    return with_rope(read_sizes(config), config)


def with_rope(a: Architecture, config: Config) -> Architecture:
    """The same with one RoPE for all blocks, over the whole of each head."""
    return replace(a, ropes=(read_rope(rope_settings(config), a.head_size, a.context),) * a.layers)


def read_sizes(
    config: Config, activation_key: str = "hidden_act", activation: str = "silu"
) -> Architecture:
    """All but the positions."""
    width = read_count(config, "hidden_size", most=MAX_WIDTH)
    heads = read_count(config, "num_attention_heads")
    groups = read_count(config, "num_key_value_heads", heads)
    head_size = read_count(config, "head_dim", width // heads)
    if heads % groups or head_size % 2:
        raise InputError("the config's heads must divide into num_key_value_heads, with even size")
    layers = read_count(config, "num_hidden_layers", most=MAX_LAYERS)
    return Architecture(
        vocabulary=read_count(config, "vocab_size"),
        context=read_count(config, "max_position_embeddings", 2048),
        width=width,
        layers=layers,
        heads=heads,
        groups=groups,
        head_size=head_size,
        neurons=read_count(config, "intermediate_size"),
        activation=read_activation(config, activation_key, activation),
        epsilon=real_number(config.get("rms_norm_eps", 1e-6), "rms_norm_eps", 0),
        attention_scales=(head_size**-0.5,) * layers,
        tied=config.get("tie_word_embeddings", False),
    )


FAMILY = Family(
    model_types=("llama",),
    names=TensorNames(
        wrapper="model.",
        embeddings="model.embed_tokens",
        final_norm="model.norm",
        head="lm_head",
        blocks="model.layers",
        attention_norm="input_layernorm",
        attention_in=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
        attention_out="self_attn.o_proj",
        mlp_norm="post_attention_layernorm",
        mlp_in=("mlp.gate_proj", "mlp.up_proj"),
        mlp_out="mlp.down_proj",
    ),
    read_config=read_config,
    defaults=DEFAULTS,
)
