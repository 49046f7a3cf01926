"""A value as one safetensors file: arrays are tensors and the rest is JSON."""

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
from varilens.store.codec import decode, encode

FORMAT_VERSION = 3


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


def save_record(
    path: PathLike, kind: str, record: Any, schema: Any = None, *, overwrite: bool = False
) -> None:
    """`schema` is the record's type annotation, which a dataclass does not need."""
    path = Path(path)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another name or pass overwrite=True")
    path.parent.mkdir(parents=True, exist_ok=True)
    tensors: dict[str, Matrix] = {}
    contents = header(kind) | {"record": encode(record, schema or type(record), "", tensors)}
    write_tensors(path, tensors, {"varilens": json.dumps(contents)})


def load_record(path: PathLike, kind: str, schema: Any, part: str | None = None) -> Any:
    """What a file of this kind holds; or only its key `part`, which is None if it has none."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    try:
        with safe_open(path, "np") as file:
            contents = json.loads((file.metadata() or {}).get("varilens", "null"))
            check_header(contents, path, kind)
            tree = contents["record"] if part is None else contents["record"].get(part)
            is_current = contents["format_version"] == FORMAT_VERSION
            return decode(tree, schema, file.get_tensor, is_current)
    except InputError:
        raise
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None
