"""What a config file says, in the terms of our one forward pass. Anything else is refused."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from varilens.core.arrays import MAX_WIDTH, Vector
from varilens.core.checks import one_of, real_number, whole_number
from varilens.core.errors import InputError

FAMILIES = ("gpt2", "llama", "qwen2", "mistral")
# By their numbers in cpp/transformer/block.h.
_ACTIVATIONS = {"gelu_new": 0, "gelu_pytorch_tanh": 0, "gelu": 1, "silu": 2, "swish": 2, "relu": 3}
_UNSUPPORTED = (
    "add_cross_attention",
    "quantization_config",
    "rope_interleaved",
    "use_sliding_window",
    "pruned_heads",
    "auto_map",
)


@dataclass(frozen=True, eq=False)
class Architecture:
    family: str
    vocabulary: int
    context: int
    width: int
    heads: int
    groups: int  # of query heads, each sharing one key and one value head
    head_size: int
    neurons: int
    activation: int
    epsilon: float
    attention_scales: tuple[float, ...]  # one for each block
    frequencies: Vector | None  # RoPE's, in radians per position
    tied: bool
    end_tokens: tuple[int, ...]

    @property
    def layers(self) -> int:
        return len(self.attention_scales)

    @property
    def is_gpt2(self) -> bool:
        """LayerNorm, learned positions and a plain MLP; otherwise RMSNorm, RoPE and a gate."""
        return self.family == "gpt2"

    @property
    def parameters(self) -> int:
        attention = 2 * (self.heads + self.groups) * self.head_size
        block = attention + (2 if self.is_gpt2 else 3) * self.neurons
        return self.width * (self.layers * block + (1 if self.tied else 2) * self.vocabulary)


def architecture_of(config: dict[str, Any]) -> Architecture:
    family = config.get("model_type")
    if family not in FAMILIES:
        raise InputError(
            f"the architecture {family!r} is not supported: varilens runs {', '.join(FAMILIES)}. "
            "`varilens table` can still read other models' token tables"
        )
    for option in _UNSUPPORTED:
        if config.get(option):
            raise InputError(f"the option {option} in this model's config is not supported")
    if set(config.get("layer_types") or ()) - {"full_attention"}:
        raise InputError("layer_types other than full_attention are not supported")
    for head in config.get("architectures") or ():
        if not head.endswith(("ForCausalLM", "LMHeadModel", "2Model", "LlamaModel")):
            raise InputError(f"{head} is not supported: it is not a language model")
    settings = {key: value for key, value in config.items() if value is not None}
    end = settings.get("eos_token_id", [])
    ends = tuple(end) if isinstance(end, list) else (end,)
    return _gpt2(settings, ends) if family == "gpt2" else _llama(settings, ends)


def _count(config: dict[str, Any], key: str, default: int | None = None, most: int = 10**8) -> int:
    return whole_number(config.get(key, default), f"the config's {key}", 1, most)


def _activation(name: Any) -> int:
    return _ACTIVATIONS[one_of(name, "the config's activation", _ACTIVATIONS)]


def _gpt2(config: dict[str, Any], ends: tuple[int, ...]) -> Architecture:
    width, heads = _count(config, "n_embd", 768, MAX_WIDTH), _count(config, "n_head", 12)
    if width % heads:
        raise InputError(f"the config's n_embd, {width}, is not a multiple of its n_head, {heads}")
    scale = (width // heads) ** -0.5 if config.get("scale_attn_weights", True) else 1.0
    by_depth = config.get("scale_attn_by_inverse_layer_idx")
    depths = range(1, _count(config, "n_layer", 12, 1000) + 1)
    return Architecture(
        family="gpt2",
        vocabulary=_count(config, "vocab_size", 50257),
        context=_count(config, "n_positions", 1024),
        width=width,
        heads=heads,
        groups=heads,
        head_size=width // heads,
        neurons=_count(config, "n_inner", 4 * width),
        activation=_activation(config.get("activation_function", "gelu_new")),
        epsilon=real_number(config.get("layer_norm_epsilon", 1e-5), "layer_norm_epsilon", 0),
        attention_scales=tuple(scale / depth if by_depth else scale for depth in depths),
        frequencies=None,
        tied=config.get("tie_word_embeddings", True),
        end_tokens=ends,
    )


def _llama(config: dict[str, Any], ends: tuple[int, ...]) -> Architecture:
    width = _count(config, "hidden_size", most=MAX_WIDTH)
    heads = _count(config, "num_attention_heads")
    groups = _count(config, "num_key_value_heads", heads)
    head_size = _count(config, "head_dim", width // heads)
    if heads % groups or head_size % 2:
        raise InputError("the config's heads must divide into num_key_value_heads, with even size")
    context = _count(config, "max_position_embeddings", 2048)
    if config["model_type"] == "mistral":  # within its window, sliding attention is full attention
        context = min(context, _count(config, "sliding_window", context))
    return Architecture(
        family=config["model_type"],
        vocabulary=_count(config, "vocab_size"),
        context=context,
        width=width,
        heads=heads,
        groups=groups,
        head_size=head_size,
        neurons=_count(config, "intermediate_size"),
        activation=_activation(config.get("hidden_act", "silu")),
        epsilon=real_number(config.get("rms_norm_eps", 1e-6), "rms_norm_eps", 0),
        attention_scales=(head_size**-0.5,) * _count(config, "num_hidden_layers", most=1000),
        frequencies=_frequencies(config, head_size),
        tied=config.get("tie_word_embeddings", False),
        end_tokens=ends,
    )


def _frequencies(config: dict[str, Any], head_size: int) -> Vector:
    rope = config | (config.get("rope_scaling") or config.get("rope_parameters") or {})
    if rope.get("partial_rotary_factor", 1) != 1:
        raise InputError("the option partial_rotary_factor in this model's config is not supported")

    def setting(key: str, default: float | None = None) -> float:
        return real_number(rope.get(key, default), f"the config's {key}", 1e-9)

    kind = rope.get("rope_type", rope.get("type", "default"))
    one_of(kind, "the config's rope_type", ("default", "linear", "llama3"))
    frequencies = setting("rope_theta", 10000) ** (-np.arange(0, head_size, 2) / head_size)
    if kind == "default":
        return frequencies
    slowed = frequencies / setting("factor")
    if kind == "linear":
        return slowed
    turns = setting("original_max_position_embeddings") * frequencies / (2 * math.pi)
    kept = np.interp(turns, [setting("low_freq_factor"), setting("high_freq_factor")], [0, 1])
    return kept * frequencies + (1 - kept) * slowed
