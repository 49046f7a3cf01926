"""Checked readers for the entries of a config."""

import math

import numpy as np

from varilens.core.arrays import Vector
from varilens.core.checks import one_of, real_number, whole_number
from varilens.core.errors import InputError
from varilens.models.families.description import Activation, Config

_ACTIVATIONS = {
    "gelu_new": Activation.GELU_TANH,
    "gelu_pytorch_tanh": Activation.GELU_TANH,
    "gelu": Activation.GELU,
    "silu": Activation.SILU,
    "swish": Activation.SILU,
    "relu": Activation.RELU,
}
MAX_LAYERS = 1000


def read_count(config: Config, key: str, default: int | None = None, most: int = 10**8) -> int:
    return whole_number(config.get(key, default), f"the config's {key}", 1, most)


def read_activation(config: Config, key: str, default: str) -> Activation:
    return _ACTIVATIONS[one_of(config.get(key, default), "the config's activation", _ACTIVATIONS)]


def read_tokens(config: Config, key: str) -> tuple[int, ...]:
    """An entry that holds one token's id, a list of them, or nothing."""
    entry = config.get(key)
    ids = entry if isinstance(entry, list) else [] if entry is None else [entry]
    if not all(isinstance(token, int) for token in ids):
        raise InputError(f"the model's {key} must be a token id or a list of them, not {entry!r}")
    return tuple(ids)


def read_frequencies(config: Config, head_size: int) -> Vector:
    """RoPE's frequency for each pair of a head's coordinates, in radians per position."""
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
    # Llama 3 slows the pairs that turn seldom within the trained context, keeps those that turn
    # often, and blends the ones between.
    turns = setting("original_max_position_embeddings") * frequencies / (2 * math.pi)
    kept = np.interp(turns, [setting("low_freq_factor"), setting("high_freq_factor")], [0, 1])
    return kept * frequencies + (1 - kept) * slowed
