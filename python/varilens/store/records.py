"""A value as one safetensors file: by its schema, arrays are tensors and the rest is JSON."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from varilens.core.arrays import Matrix
from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.store.atomic import new_file
from varilens.store.layout import Record
from varilens.store.schemas import KINDS

FORMAT_VERSION = 2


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
    contents = header(kind) | {"record": KINDS[kind].encode(record, "", tensors)}
    write_tensors(path, tensors, {"varilens": json.dumps(contents)})


def load_record(path: PathLike, kind: str, part: str | None = None) -> Any:
    """What a file of this kind holds; or only `part` of it, which is None if it has no such key."""
    path, layout = Path(path), KINDS[kind]
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    try:
        with safe_open(path, "np") as file:
            contents = json.loads((file.metadata() or {}).get("varilens", "null"))
            check_header(contents, path, kind)
            if part is None:
                return layout.decode(contents["record"], file.get_tensor)
            if isinstance(layout, Record) and part in layout.parts:
                return layout.parts[part].decode(contents["record"][part], file.get_tensor)
            return None
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None
