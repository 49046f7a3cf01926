"""GPT-NeoX and Pythia: attention and the MLP side by side, and RoPE on a part of each head."""

from varilens.core.arrays import MAX_WIDTH
from varilens.core.checks import real_number
from varilens.core.errors import InputError, UnsupportedError
from varilens.models.families.description import Architecture, Config, Family, Norm, TensorNames
from varilens.models.families.rope import read_rope, rope_settings
from varilens.models.families.settings import MAX_LAYERS, read_activation, read_count, read_positive


def read_config(config: Config) -> Architecture:
    if not config.get("attention_bias", True):
        raise UnsupportedError("attention_bias: false is not supported in GPT-NeoX")
    width = read_count(config, "hidden_size", 6144, MAX_WIDTH)
    heads = read_count(config, "num_attention_heads", 64)
    if width % heads:
        raise InputError(f"the config's hidden_size, {width}, does not divide into {heads} heads")
    layers = read_count(config, "num_hidden_layers", 44, MAX_LAYERS)
    context = read_count(config, "max_position_embeddings", 2048)
    return Architecture(
        vocabulary=read_count(config, "vocab_size", 50432),
        context=context,
        width=width,
        layers=layers,
        heads=heads,
        groups=heads,
        head_size=width // heads,
        neurons=read_count(config, "intermediate_size", 24576),
        activation=read_activation(config, "hidden_act", "gelu"),
        epsilon=real_number(config.get("layer_norm_eps", 1e-5), "layer_norm_eps", 0),
        attention_scales=((width // heads) ** -0.5,) * layers,
        tied=config.get("tie_word_embeddings", False),
        parallel=bool(config.get("use_parallel_residual", True)),
        ropes=(read_rope(_rope_settings(config), width // heads, context, partial=True),) * layers,
    )


def _rope_settings(config: Config) -> Config:
    """Outside rope_parameters, transformers reads only this family's own names."""
    own = {
        "rope_theta": read_positive(config, "rotary_emb_base", 10000),
        "partial_rotary_factor": real_number(config.get("rotary_pct", 0.25), "rotary_pct", 0, 1),
    }
    settings = rope_settings(config | own)
    for key in own:
        if key in config and config[key] != settings[key]:
            raise UnsupportedError(
                f"a {key} of {config[key]} is not supported where the config's other entries "
                f"imply {settings[key]}"
            )
    return settings


FAMILY = Family(
    model_types=("gpt_neox",),
    norm=Norm.LAYER,
    gated=False,
    requires_biases=True,
    fused_by_head=True,
    names=TensorNames(
        wrapper="gpt_neox.",
        embeddings="gpt_neox.embed_in",
        final_norm="gpt_neox.final_layer_norm",
        head="embed_out",
        blocks="gpt_neox.layers",
        attention_norm="input_layernorm",
        attention_in=("attention.query_key_value",),
        attention_out="attention.dense",
        mlp_norm="post_attention_layernorm",
        mlp_in=("mlp.dense_h_to_4h",),
        mlp_out="mlp.dense_4h_to_h",
    ),
    read_config=read_config,
    defaults={"tie_word_embeddings": False, "bos_token_id": 0, "eos_token_id": 2},
)
