"""A frozen dataclass as one safetensors file: its arrays as tensors, the rest as JSON."""

import dataclasses
import json
import types
import typing
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from varilens.core.arrays import Matrix
from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.store.atomic import new_file

FORMAT_VERSION = 1

T = TypeVar("T")


def header(kind: str) -> dict[str, Any]:
    return {"format": f"varilens.{kind}", "format_version": FORMAT_VERSION}


def check_header(found: Any, path: Path, kind: str | None = None) -> str:
    """Return the kind of thing that a file holds, if this release can read it."""
    name = str(found.get("format")) if isinstance(found, dict) else ""
    if not name.startswith("varilens.") or not isinstance(found.get("format_version"), int):
        raise InputError(f"{path} was not written by varilens")
    if found["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {found['format_version']}, newer than this release's "
            f"{FORMAT_VERSION}; upgrade varilens"
        )
    name = name.removeprefix("varilens.")
    if kind not in (None, name):
        raise InputError(f"{path} holds a {name} result, where a {kind} result was expected")
    return name


def write_tensors(path: Path, tensors: dict[str, Matrix], metadata: dict[str, str]) -> None:
    with new_file(path) as partial:
        try:
            save_file({k: np.ascontiguousarray(v) for k, v in tensors.items()}, partial, metadata)
        except SafetensorError as error:
            raise OSError(f"could not write {path.name}: {error}") from None
        partial.chmod(path.parent.stat().st_mode & 0o666)  # safetensors makes it private


def save_record(path: PathLike, kind: str, record: Any, *, overwrite: bool = False) -> None:
    path = Path(path)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another name or pass overwrite=True")
    path.parent.mkdir(parents=True, exist_ok=True)
    tensors: dict[str, Matrix] = {}
    contents = header(kind) | {"record": _encode(record, "", tensors)}
    write_tensors(path, tensors, {"varilens": json.dumps(contents)})


def load_record(path: PathLike, kind: str, cls: type[T]) -> T:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    try:
        with safe_open(path, "np") as file:
            contents = json.loads((file.metadata() or {}).get("varilens", "null"))
            check_header(contents, path, kind)
            return _decode(cls, contents["record"], file)
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None


def _encode(value: Any, name: str, tensors: dict[str, Matrix]) -> Any:
    if isinstance(value, np.ndarray):
        name = name or "values"
        tensors[name] = value
        return {"tensor": name}
    if isinstance(value, np.generic):
        return value.item()
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        prefix = f"{name}/" if name else ""
        return {key: _encode(item, f"{prefix}{key}", tensors) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_encode(item, f"{name}/{index}", tensors) for index, item in enumerate(value)]
    return value


def _decode(hint: Any, tree: Any, file: Any) -> Any:
    """Build only the types that the caller's annotations name: the file chooses no class."""
    if not isinstance(tree, dict | list):
        return tree
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return _decode(arguments[0], tree, file)
    if origin is dict:
        key_type, item_type = arguments
        return {key_type(key): _decode(item_type, item, file) for key, item in tree.items()}  # type: ignore[union-attr]
    if origin is tuple:
        return tuple(_decode(arguments[0], item, file) for item in tree)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint)
        return hint(**{name: _decode(hints[name], tree[name], file) for name in tree})
    return tree if hint is Any else file.get_tensor(tree["tensor"])  # type: ignore[call-overload]
