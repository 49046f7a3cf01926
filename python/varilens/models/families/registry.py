"""Finds the family that a config belongs to. Whatever no family describes is refused."""

import pkgutil
from dataclasses import replace
from importlib import import_module

from varilens.core.errors import InputError, UnsupportedError
from varilens.models import families
from varilens.models.families.description import Architecture, Config, Family, Positions, Rope
from varilens.models.families.settings import read_frequencies, read_tokens

_UNSUPPORTED_OPTIONS = (
    "add_cross_attention",
    "quantization_config",
    "rope_interleaved",
    "use_sliding_window",
    "pruned_heads",
    "auto_map",
)
# How the names of transformers' language models end, with a head (GPT2LMHeadModel) or without.
_CLASS_ENDINGS = ("ForCausalLM", "Model")


def known_families() -> dict[str, Family]:
    """The `FAMILY` of every file in this package, by model type."""
    files = pkgutil.iter_modules(families.__path__, f"{families.__name__}.")
    modules = [import_module(file.name) for file in files]
    found = [module.FAMILY for module in modules if hasattr(module, "FAMILY")]
    return {model_type: family for family in found for model_type in family.model_types}


def settings_of(config: Config) -> Config:
    """The config with its family's defaults and names, and without its null entries."""
    model_type = str(config.get("model_type"))
    if family := known_families().get(model_type):
        renamed = {name: config[alias] for alias, name in family.aliases.items() if alias in config}
        config = family.defaults.get(model_type, {}) | config | renamed
    return {key: value for key, value in config.items() if value is not None}


def describe(config: Config, generation: Config | None = None) -> tuple[Family, Architecture]:
    """`generation` is the generation_config.json. If there is one, it alone says where to stop."""
    known, model_type = known_families(), config.get("model_type")
    if not isinstance(model_type, str) or model_type not in known:
        raise UnsupportedError(
            f"the architecture {model_type!r} is not supported: varilens runs {', '.join(known)}. "
            "`varilens table` can still read other models' token tables"
        )
    _refuse_unsupported(config)
    family = known[model_type]
    settings = settings_of(config)
    writing = settings if generation is None else generation
    begin = read_tokens(writing, "bos_token_id") or read_tokens(settings, "bos_token_id")
    architecture = replace(
        family.read_config(settings),
        begin_token=begin[0] if begin else None,
        end_tokens=read_tokens(writing, "eos_token_id"),
    )
    if family.positions is Positions.ROTARY:
        frequencies = read_frequencies(settings, architecture.head_size)
        architecture = replace(architecture, ropes=(Rope(frequencies),) * architecture.layers)
    return family, architecture


def _refuse_unsupported(config: Config) -> None:
    for option in _UNSUPPORTED_OPTIONS:
        if config.get(option):
            raise InputError(f"the option {option} in this model's config is not supported")
    if config.get("is_causal") is False:
        raise InputError("is_causal: false is not supported: varilens runs causal attention only")
    if set(config.get("layer_types") or ()) - {"full_attention"}:
        raise InputError("layer_types other than full_attention are not supported")
    for name in config.get("architectures") or ():
        if not name.endswith(_CLASS_ENDINGS):
            raise InputError(f"{name} is not supported: it is not a language model")
