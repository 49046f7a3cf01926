"""Mistral: Llama with a sliding window."""

from dataclasses import replace

from varilens.models.families import llama
from varilens.models.families.description import Architecture, Config
from varilens.models.families.settings import read_windows

_DEFAULTS = llama.DEFAULTS | {
    "intermediate_size": 14336,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "sliding_window": 4096,
}


def read_config(config: Config) -> Architecture:
    a = llama.read_config(config)
    return replace(a, windows=read_windows(config, a.layers, lambda _: "sliding_window" in config))


FAMILY = replace(
    llama.FAMILY, model_types=("mistral",), read_config=read_config, defaults=_DEFAULTS
)
