"""A model's files, from the hub or a folder. Only JSON and safetensors are ever read."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from safetensors import SafetensorError, safe_open

from varilens.core.arrays import Matrix, row_blocks
from varilens.core.errors import InputError
from varilens.core.memory import require_memory
from varilens.core.notes import note
from varilens.core.paths import PathLike
from varilens.models.hub import Repository, UnreachableError

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
_INDEX = f"{WEIGHTS}.index.json"
_FLOATS = ("F64", "F32", "F16", "BF16")


class Checkpoint:
    """Files are fetched only when they are needed."""

    def __init__(self, source: PathLike) -> None:
        self.name = os.fspath(source)
        path = Path(source).expanduser()
        if path.is_file():
            raise InputError(f"{source} is a file; give the model's folder, or its name on the hub")
        self.folder = path if path.is_dir() else None
        self.hub = Repository(self.name)  # unused if there is a folder
        config = self.find(CONFIG)
        if config is None:
            raise InputError(f"{source} is not a model: it has no {CONFIG}")
        self.revision = self.hub.revision
        self.config = _read_json(config)

    def find(self, *names: str) -> Path | None:
        """The first of these files that exists, preferring any that is already on this disk."""
        if self.folder:
            return next((self.folder / n for n in names if (self.folder / n).is_file()), None)
        return self.hub.find(*names)

    def optional(self, *names: str) -> Path | None:
        """As `find`, but a file that cannot be asked for counts as absent, as in transformers."""
        try:
            return self.find(*names)
        except UnreachableError:
            note(f"{self.name}: the hub was not reached, so only cached files were read")
            return None

    def json(self, name: str) -> dict[str, Any]:
        """The contents of an optional file. Empty if it is absent."""
        path = self.optional(name)
        return _read_json(path) if path else {}

    @cached_property
    def shards(self) -> dict[str, str]:
        """The file that holds each tensor."""
        path = self.find(WEIGHTS, _INDEX)
        if path is None:
            raise InputError(
                f"{self.name} has no safetensors weights, and varilens opens no pickles; "
                "convert it with transformers' save_pretrained"
            )
        if path.name == WEIGHTS:
            with _open(path) as file:
                return dict.fromkeys(file.keys(), WEIGHTS)
        shards = _read_json(path).get("weight_map")
        if not isinstance(shards, dict) or any(Path(str(f)).name != f for f in shards.values()):
            raise InputError(f"{path} must map each tensor to a file beside it")
        return shards

    def resolve(self, name: str) -> str | None:
        """The tensor's stored name, under whatever prefix the model's wrapper gave it."""
        matches = [key for key in self.shards if key == name or key.endswith(f".{name}")]
        return min(matches, key=len, default=None)

    def tensor(self, name: str, dtype: DTypeLike, shape: tuple[int, ...] | None = None) -> Matrix:
        key = self.resolve(name)
        if key is None:
            raise InputError(f"{self.name} lacks the tensor {name}")
        path = self.find(self.shards[key])
        if path is None:
            raise InputError(f"{self.name} lacks the shard {self.shards[key]}")
        with _open(path) as file:
            if key not in file.keys():  # noqa: SIM118 (not a dict)
                raise InputError(f"{path} lacks the tensor {key}, though the index lists it")
            stored = file.get_slice(key)
            found, kind = tuple(stored.get_shape()), stored.get_dtype()
        if kind not in _FLOATS:
            raise InputError(f"{key} is stored as {kind}; quantised weights are not supported")
        if kind == "BF16":
            import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16, and is slow to import)
        if shape not in (None, found) or not found or 0 in found:
            raise InputError(f"{key} has shape {found}, but {CONFIG} implies {shape or 'a matrix'}")
        require_memory(np.prod(found) * np.dtype(dtype).itemsize, f"reading {key}")
        tensor = np.empty(found, dtype)
        for block in row_blocks(len(tensor), tensor[0].size):
            with _open(path) as file:  # anew each time, so that the mapped pages are let go
                tensor[block] = file.get_slice(key)[block]
            if not np.isfinite(tensor[block]).all():
                raise InputError(f"the tensor {key} of {self.name} holds NaN or infinity")
        return tensor


def _open(path: Path) -> Any:
    try:
        return safe_open(path, "np")
    except SafetensorError as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        contents = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(contents, dict):
        raise InputError(f"{path} must hold a JSON object")
    return contents
