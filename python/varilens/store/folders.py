"""A result's folder appears whole or not at all, and replaces nothing unasked."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.store.atomic import partial_name, sync
from varilens.store.records import check_header, header, load_record
from varilens.store.schemas import KINDS

SUMMARY = "summary.json"
RECORD = "result.safetensors"


def read_summary(folder: PathLike) -> tuple[str, dict[str, Any]]:
    """Return the kind of result in a folder, and its summary."""
    path = Path(folder) / SUMMARY
    if Path(folder).suffix == ".partial":
        raise InputError(f"{folder} was left by a run that did not finish; delete it")
    if not path.is_file():
        raise InputError(f"{folder} is not a varilens result: it has no {SUMMARY}")
    try:
        summary = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None
    return check_header(summary, path), summary


def load_part(folder: PathLike, part: str) -> Any:
    """One part of the result in a folder, such as its "rotation". None if it has no such part."""
    kind = read_summary(folder)[0]
    return load_record(Path(folder, RECORD), kind, part) if kind in KINDS else None


def check_destination(folder: PathLike, overwrite: bool) -> None:
    """Fail now, not after the work, if a result cannot go here."""
    folder = Path(folder).resolve()
    parent = next(path for path in folder.parents or [folder] if path.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"cannot write in {parent}; choose another folder")
    if folder == Path.cwd():
        raise InputError("the result needs a folder of its own, not the current one")
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if not (folder / SUMMARY).is_file():
        raise InputError(f"{folder} exists and is not a varilens result; choose another folder")
    if not overwrite:
        raise InputError(f"{folder} holds an earlier result; choose another, or ask to overwrite")
    read_summary(folder)


@contextmanager
def new_folder(
    folder: PathLike, kind: str, summary: dict[str, Any], overwrite: bool
) -> Iterator[Path]:
    """Yield a hidden folder to fill, then move it into place with `summary` as it then is."""
    check_destination(folder, overwrite)
    folder = Path(folder).resolve()
    partial = partial_name(folder)
    partial.mkdir(parents=True)
    try:
        yield partial
        files = sorted(path.name for path in partial.iterdir())
        contents = header(kind) | summary | {"files": files}
        (partial / SUMMARY).write_text(json.dumps(contents, indent=2) + "\n", encoding="utf-8")
        for path in [*partial.iterdir(), partial]:
            sync(path)
        check_destination(folder, overwrite)
        if (folder / SUMMARY).exists():
            _replace(folder, partial)
        else:
            partial.replace(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _replace(folder: Path, partial: Path) -> None:
    """Swap in the new result, keeping whatever the user had put beside the old one."""
    ours = {SUMMARY, *read_summary(folder)[1].get("files", [])}
    theirs = [path.name for path in folder.iterdir() if path.name not in ours]
    if clash := [name for name in theirs if (partial / name).exists()]:
        raise InputError(f"{folder / clash[0]} is not varilens's to replace; move it away")
    # A kill between these renames leaves the earlier result whole, under this name.
    earlier = partial.with_name(partial.name.lstrip(".")).with_suffix(".earlier")
    folder.replace(earlier)
    partial.replace(folder)
    for name in theirs:
        (earlier / name).replace(folder / name)
    shutil.rmtree(earlier)
