"""Qwen2 and Qwen2.5: Llama, with an optional sliding window in the later blocks."""

from dataclasses import replace

from varilens.core.checks import whole_number
from varilens.models.families import llama
from varilens.models.families.description import Architecture, Config
from varilens.models.families.settings import read_windows

DEFAULTS = llama.DEFAULTS | {
    "vocab_size": 151936,
    "intermediate_size": 22016,
    "num_key_value_heads": 32,
    "max_position_embeddings": 32768,
    "sliding_window": 4096,
    "bos_token_id": None,
    "eos_token_id": None,
}


def read_config(config: Config) -> Architecture:
    a = llama.read_config(config)
    if not (config.get("use_sliding_window") and "sliding_window" in config):
        return a
    first = config.get("max_window_layers", 28)
    first = whole_number(first, "the config's max_window_layers", 0, 10**8)
    return replace(a, windows=read_windows(config, a.layers, lambda block: block >= first))


FAMILY = replace(
    llama.FAMILY,
    model_types=("qwen2",),
    read_config=read_config,
    defaults=DEFAULTS,
    options=("use_sliding_window",),
)
