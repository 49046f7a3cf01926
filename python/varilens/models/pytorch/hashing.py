"""Hashes of a PyTorch model: which model it is, and exactly what state it is in."""

import hashlib
import re
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from numpy.typing import DTypeLike

from varilens.core.arrays import Matrix, row_blocks
from varilens.core.errors import InputError
from varilens.models.checkpoint import CONFIG, Checkpoint
from varilens.models.coordinates import read_coordinates
from varilens.models.families.registry import describe
from varilens.models.native.tensors import digest, load_weights
from varilens.models.pytorch.parts import Parts

_SAMPLED = 1024  # entries of each tensor
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int32}  # by size in bytes
_ADAPTER_SETTINGS = ("active_adapters", "disable_adapters", "merged_adapters", "scaling")


def fingerprint_of(parts: Parts) -> str:
    """The native fingerprint if there is one, or else a sampled one. Adapters do not count."""
    stock = parts.stock
    held = native_fingerprint(HeldTensors(stock))
    if held and parts.table.element_size() == 2:
        # Loading may have rounded the weights. If that is all, it is still its checkpoint's model.
        source = cached_checkpoint(stock)
        original = source and native_fingerprint(source)
        if source and original and original != held:
            rounded = native_fingerprint(_Rounded(source, parts.table.dtype))
            return original if rounded == held else held
    return held or sampled_fingerprint(parts)


def native_fingerprint(checkpoint: Checkpoint) -> str | None:
    """What the native backend would call these weights, or None if it cannot read them."""
    with suppress(InputError, OSError):  # of another family, say, or quantised
        if saved := read_coordinates(checkpoint):
            return saved.fingerprint
        family, architecture = describe(checkpoint.config)
        weights = load_weights(checkpoint, family, architecture, np.float32, folded=False)
        return digest(weights, family, architecture)
    return None


def sampled_fingerprint(parts: Parts) -> str:
    """From the table and the blocks, rounded so that bfloat16 and wider precisions agree."""
    total = hashlib.sha256(parts.config.model_type.encode())
    adapters = _adapter_names(parts)
    blocks = {
        _without_wrappers(name): tensor
        for name, tensor in parts.blocks.named_parameters()
        if adapters.isdisjoint(name.split("."))
    }
    for tensor in (parts.table, *(blocks[name] for name in sorted(blocks))):
        total.update(str(tuple(tensor.shape)).encode())
        if not tensor.is_meta:
            step = (tensor.numel() // _SAMPLED) | 1  # odd, so that it does not keep to one column
            sample = tensor.detach().reshape(-1)[::step].cpu().float().bfloat16()
            total.update(sample.float().numpy().tobytes())
    return total.hexdigest()[:16]


def state_digest(parts: Parts) -> str:
    """Follows every weight, the config and the adapters.

    PyTorch's own counters miss changes through `.data`, so all the weights are read. They are
    summed on their device, as integers, along rows and along columns.
    """
    total = hashlib.sha256(parts.stock.config.to_json_string(use_diff=False).encode())
    for module in parts.runner.modules():
        # A plain `transformers` model has a method by one of these names.
        settings = [getattr(module, name, None) for name in _ADAPTER_SETTINGS]
        total.update(repr([each for each in settings if not callable(each)]).encode())
    for tensor in parts.runner.state_dict().values():
        if not torch.is_tensor(tensor) or not tensor.numel():
            continue
        if tensor.is_meta:
            return uuid.uuid4().hex  # offloaded weights cannot be read, so no cache can be trusted
        total.update(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
        rows = torch.atleast_2d(tensor).flatten(0, -2)
        for block in row_blocks(*rows.shape):
            flat = rows[block].reshape(-1).contiguous().view(_INTEGERS[rows.element_size()])
            bits = flat.view(len(rows[block]), -1).long()
            total.update(torch.cat([bits.sum(0), bits.sum(1)]).cpu().numpy().tobytes())
    return total.hexdigest()[:16]


def cached_checkpoint(stock: Any) -> Checkpoint | None:
    """The checkpoint that a model was loaded from, if it is on this disk."""
    source = stock.name_or_path
    with suppress(ValueError, OSError):  # such as a folder that is gone
        if source and not Path(source).is_dir():
            config = try_to_load_from_cache(source, CONFIG, revision=commit_of(stock))
            source = Path(config).parent if isinstance(config, str) else None
        return Checkpoint(source) if source else None
    return None


def commit_of(stock: Any) -> str | None:
    """The commit on the hub, if `transformers` kept it."""
    return vars(stock.config).get("_commit_hash")


def _adapter_names(parts: Parts) -> set[str]:
    return set(getattr(parts.runner, "peft_config", ()))


def _without_wrappers(name: str) -> str:
    return re.sub(r"\.(base_layer|original_module)\.", ".", name)


class _Copies(Checkpoint):
    """A checkpoint with no file to map."""

    def weight(self, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> Matrix:
        return self.tensor(name, dtype, shape)


class HeldTensors(_Copies):
    """A model's tensors under their checkpoint's names, without any adapter."""

    def __init__(self, stock: Any) -> None:
        self.name = type(stock).__name__
        self.config = stock.config.to_dict() | {"varilens": False}  # there is no basis to read
        self._tensors = {_without_wrappers(name): t for name, t in stock.state_dict().items()}
        if "lm_head.weight" in self._tensors:  # transformers may rename GPT-NeoX's as it loads
            self._tensors.setdefault("embed_out.weight", self._tensors["lm_head.weight"])
        self.shards = dict.fromkeys(self._tensors, "")

    def tensor(self, name: str, dtype: DTypeLike, shape: tuple[int, ...] | None = None) -> Matrix:
        tensor = self._tensors.get(self.resolve(name) or "")
        if tensor is None or tensor.is_meta or shape not in (None, tuple(tensor.shape)):
            raise InputError(f"{self.name} does not hold the tensor {name} in memory")
        return np.ascontiguousarray(tensor.to("cpu", torch.float32).numpy(), dtype)


class _Rounded(_Copies):
    """A checkpoint as it is once loaded in a narrower precision."""

    def __init__(self, source: Checkpoint, precision: Any) -> None:
        vars(self).update(vars(source))
        self._precision = precision

    def tensor(self, name: str, dtype: DTypeLike, shape: tuple[int, ...] | None = None) -> Matrix:
        exact = torch.from_numpy(super().tensor(name, dtype, shape))
        return exact.to(self._precision).to(exact.dtype).numpy()
