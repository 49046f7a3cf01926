"""Whether a PyTorch model is the one that an arrow or a conceptor was taken from."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from numpy.typing import DTypeLike

from varilens.core.arrays import Matrix
from varilens.core.errors import InputError, warn
from varilens.models.checkpoint import CONFIG, Checkpoint
from varilens.models.families.registry import describe, known_families
from varilens.models.loading import load_model
from varilens.models.native.tensors import digest, load_weights

_FINGERPRINT = re.compile(r"[0-9a-f]{16}(-.+)?")  # `Rows` may also bear a name of the user's own
_found: WeakKeyDictionary[Any, dict[str, str | None]] = WeakKeyDictionary()


def warn_of_other_models(model: Any, sources: Iterable[str | None]) -> None:
    """Warn of each fingerprint among `sources` that is known not to be this model's."""
    for source in dict.fromkeys(sources):
        if source and _FINGERPRINT.fullmatch(source) and _differs(model, source):
            warn(
                f"the steering comes from a different model ({source}) than "
                f"{model.name_or_path or type(model).__name__}, so its directions may mean "
                "nothing here; fit it to this model"
            )


def _differs(model: Any, source: str) -> bool:
    if model.config.model_type not in known_families():
        return True  # only models of our families have fingerprints
    found = _found.setdefault(model, {})
    for place, fingerprint in (("memory", _in_memory), ("disk", _on_disk)):
        if place not in found:
            found[place] = None
            with suppress(InputError, OSError):  # quantised, say, or too large to copy
                found[place] = fingerprint(model)
        if found[place] == source:
            return False
    # Rounding or rebasing changes the weights in memory, so then only the checkpoint can tell.
    exact = model.dtype.itemsize >= 4 and not getattr(model.config, "varilens", False)
    return found["disk"] is not None or (exact and found["memory"] is not None)


def _in_memory(model: Any) -> str:
    family, architecture = describe(model.config.to_dict())
    weights = load_weights(_StateDict(model), family, architecture, np.float32, folded=False)
    return digest(weights, family, architecture)


def _on_disk(model: Any) -> str | None:
    """The fingerprint of the checkpoint that it was loaded from. Nothing is downloaded."""
    source = model.name_or_path
    if source and not Path(source).is_dir():
        config = None
        with suppress(ValueError):  # not a name on the hub, but a folder that is gone
            config = try_to_load_from_cache(source, CONFIG)
        source = Path(config).parent if isinstance(config, str) else None
    return load_model(source, "float32").fingerprint if source else None


class _StateDict(Checkpoint):
    """A model's tensors under their checkpoint's names, without any adapter."""

    def __init__(self, model: Any) -> None:
        self.name, self.config = type(model).__name__, model.config.to_dict()
        self._tensors = {
            re.sub(r"\.(base_layer|original_module)\.", ".", name): tensor
            for name, tensor in model.state_dict().items()
        }
        self.shards = dict.fromkeys(self._tensors, "")

    def weight(self, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> Matrix:
        return self.tensor(name, dtype, shape)

    def tensor(self, name: str, dtype: DTypeLike, shape: tuple[int, ...] | None = None) -> Matrix:
        tensor = self._tensors.get(self.resolve(name) or "")
        if tensor is None or tensor.is_meta or shape not in (None, tuple(tensor.shape)):
            raise InputError(f"{self.name} does not hold the tensor {name} in memory")
        return np.ascontiguousarray(tensor.to("cpu", torch.float32).numpy(), dtype)
