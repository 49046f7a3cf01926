"""GPT-2."""

from varilens.core.arrays import MAX_WIDTH
from varilens.core.checks import real_number
from varilens.core.errors import InputError
from varilens.models.families.description import Architecture, Config, Family, Norm, TensorNames
from varilens.models.families.settings import MAX_LAYERS, read_activation, read_count


def read_config(config: Config) -> Architecture:
    width, heads = read_count(config, "n_embd", 768, MAX_WIDTH), read_count(config, "n_head", 12)
    if width % heads:
        raise InputError(f"the config's n_embd, {width}, is not a multiple of its n_head, {heads}")
    layers = read_count(config, "n_layer", 12, MAX_LAYERS)
    scale = (width // heads) ** -0.5 if config.get("scale_attn_weights", True) else 1.0
    if config.get("scale_attn_by_inverse_layer_idx"):
        scales = tuple(scale / depth for depth in range(1, layers + 1))
    else:
        scales = (scale,) * layers
    return Architecture(
        vocabulary=read_count(config, "vocab_size", 50257),
        context=read_count(config, "n_positions", 1024),
        width=width,
        layers=layers,
        heads=heads,
        groups=heads,
        head_size=width // heads,
        neurons=read_count(config, "n_inner", 4 * width),
        activation=read_activation(config, "activation_function", "gelu_new"),
        epsilon=real_number(config.get("layer_norm_epsilon", 1e-5), "layer_norm_epsilon", 0),
        attention_scales=scales,
        tied=config.get("tie_word_embeddings", True),
    )


FAMILY = Family(
    model_types=("gpt2",),
    norm=Norm.LAYER,
    gated=False,
    conv1d=True,
    requires_biases=True,
    names=TensorNames(
        wrapper="transformer.",
        embeddings="transformer.wte",
        positions="transformer.wpe",
        final_norm="transformer.ln_f",
        head="lm_head",
        blocks="transformer.h",
        attention_norm="ln_1",
        attention_in=("attn.c_attn",),
        attention_out="attn.c_proj",
        mlp_norm="ln_2",
        mlp_in=("mlp.c_fc",),
        mlp_out="mlp.c_proj",
    ),
    read_config=read_config,
    defaults={"bos_token_id": 50256, "eos_token_id": 50256},
    aliases={
        "hidden_size": "n_embd",
        "max_position_embeddings": "n_positions",
        "num_attention_heads": "n_head",
        "num_hidden_layers": "n_layer",
    },
)
