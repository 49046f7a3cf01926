"""Checked readers for the entries of a config."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from varilens.core.checks import real_number, whole_number
from varilens.core.errors import InputError, UnsupportedError
from varilens.models.families.description import Activation, Config

Meaning = TypeVar("Meaning")

_ACTIVATIONS = {
    "gelu_new": Activation.GELU_TANH,
    "gelu_fast": Activation.GELU_TANH,
    "gelu_pytorch_tanh": Activation.GELU_TANH,
    "gelu": Activation.GELU,
    "silu": Activation.SILU,
    "swish": Activation.SILU,
    "relu": Activation.RELU,
}
_SLIDES = {"full_attention": False, "sliding_attention": True}
MAX_LAYERS = 1000


def read_count(config: Config, key: str, default: int | None = None, most: int = 10**8) -> int:
    return whole_number(config.get(key, default), f"the config's {key}", 1, most)


def read_positive(config: Config, key: str, default: float | None = None) -> float:
    return real_number(config.get(key, default), f"the config's {key}", 1e-9)


def read_section(config: Config, key: str) -> Config:
    """A nested object, without its null entries. Empty if it is absent."""
    section = config.get(key) or {}
    if not isinstance(section, dict):
        raise InputError(f"the config's {key} must be a JSON object, not {section!r}")
    return {name: value for name, value in section.items() if value is not None}


def read_choice(name: object, key: str, meanings: Mapping[str, Meaning]) -> Meaning:
    """What a name means. One that we do not know may well be known to transformers."""
    if not isinstance(name, str):
        raise InputError(f"the config's {key} must be a name, not {name!r}")
    if name not in meanings:
        raise UnsupportedError(
            f"the {key} {name!r} is not supported: the native backend has {', '.join(meanings)}"
        )
    return meanings[name]


def read_activation(config: Config, key: str, default: str) -> Activation:
    return read_choice(config.get(key, default), key, _ACTIVATIONS)


def read_tokens(config: Config, key: str) -> tuple[int, ...]:
    """An entry that holds one token's id, a list of them, or nothing."""
    entry = config.get(key)
    ids = entry if isinstance(entry, list) else [] if entry is None else [entry]
    if not all(isinstance(token, int) for token in ids):
        raise InputError(f"the model's {key} must be a token id or a list of them, not {entry!r}")
    return tuple(ids)


def read_sliding(config: Config, layers: int, by_default: Callable[[int], bool]) -> list[bool]:
    """Whether each block has a sliding window: from `layer_types`, or else from its number."""
    kinds = config.get("layer_types")
    if not kinds:
        return [by_default(block) for block in range(layers)]
    if not isinstance(kinds, list) or len(kinds) != layers:
        raise InputError(f"the config's layer_types must list a type for each of {layers} blocks")
    return [read_choice(kind, "layer_types entry", _SLIDES) for kind in kinds]


def read_windows(
    config: Config, layers: int, by_default: Callable[[int], bool]
) -> tuple[int | None, ...]:
    sliding = read_sliding(config, layers, by_default)
    return tuple(read_count(config, "sliding_window") if slides else None for slides in sliding)
