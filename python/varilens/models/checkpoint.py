"""A model's files, from the hub or a folder. Only JSON and safetensors are ever read."""

import json
import math
import os
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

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
_FLOATS = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}


class Checkpoint:
    """Files are fetched only when they are needed."""

    def __init__(self, source: PathLike, revision: str | None = None) -> None:
        self.name = os.fspath(source)
        path = Path(source).expanduser()
        if path.is_file():
            raise InputError(f"{source} is a file; give the model's folder, or its name on the hub")
        self.folder = path if path.is_dir() else None
        if self.folder and revision is not None:
            raise InputError(
                f"{source} is a folder, which has no revisions; "
                "leave out the revision, or give the model's name on the hub"
            )
        self.hub = Repository(self.name, revision)  # unused if there is a folder
        config = self.find(CONFIG)
        if config is None:
            raise InputError(f"{source} is not a model: it has no {CONFIG}")
        self.revision = self.hub.revision
        self.config = _read_json(config)
        self._mappings: dict[Path, _Mapping] = {}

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
        """A copy in memory, as `dtype`."""
        stored = self._locate(name, shape)
        require_memory(math.prod(stored.shape) * np.dtype(dtype).itemsize, f"reading {stored.key}")
        tensor = np.empty(stored.shape, dtype)
        for block in row_blocks(len(tensor), tensor[0].size):
            with _open(stored.path) as file:  # anew each time, so that the mapped pages are let go
                tensor[block] = file.get_slice(stored.key)[block]
            self._require_finite(stored, np.isfinite(tensor[block]).all())
        return tensor

    def weight(self, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> Matrix:
        """A matrix no wider than `dtype`, nor than it is stored. One of 16 bits is only mapped."""
        stored = self._locate(name, shape)
        if stored.dtype.itemsize > 2:
            return self.tensor(name, min(stored.dtype, np.dtype(dtype)), shape)
        if stored.path not in self._mappings:
            self._mappings[stored.path] = _Mapping(stored.path)
        matrix = self._mappings[stored.path].view(stored)
        # Arithmetic in 16 bits is slow, and as integers their sizes keep their order.
        bits, infinity = matrix.view(np.uint16), np.array(np.inf, stored.dtype).view(np.uint16)
        for block in row_blocks(*shape):
            self._require_finite(stored, (bits[block] & 0x7FFF).max() < infinity)
        return matrix

    def _locate(self, name: str, shape: tuple[int, ...] | None) -> "_Stored":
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
        return _Stored(path, key, found, np.dtype(_FLOATS[kind]))

    def _require_finite(self, stored: "_Stored", finite: np.bool) -> None:
        if not finite:
            raise InputError(f"the tensor {stored.key} of {self.name} holds NaN or infinity")


class _Stored(NamedTuple):
    path: Path
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class _Mapping:
    """A file that safetensors has checked. That library only copies, so we map it ourselves."""

    def __init__(self, path: Path) -> None:
        self.bytes = np.asarray(np.memmap(path, np.uint8, "r"))
        self.start = 8 + int.from_bytes(self.bytes[:8].tobytes(), "little")
        self.header = json.loads(self.bytes[8 : self.start].tobytes())

    def view(self, stored: _Stored) -> Matrix:
        first, end = self.header[stored.key]["data_offsets"]
        data = self.bytes[self.start + first : self.start + end]
        return np.require(data.view(stored.dtype).reshape(stored.shape), requirements="A")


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
