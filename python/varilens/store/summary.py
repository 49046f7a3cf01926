"""The summary.json that makes a folder a result, and lists the files that belong to it."""

import json
from pathlib import Path
from typing import Any

from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.store.atomic import sync
from varilens.store.records import check_header, header

SUMMARY = "summary.json"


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


def write_summary(folder: Path, kind: str, summary: dict[str, Any]) -> None:
    """Complete a folder that has been filled, and flush it to the disk."""
    files = sorted(path.name for path in folder.iterdir() if path.name != SUMMARY)
    contents = header(kind) | summary | {"files": files}
    (folder / SUMMARY).write_text(json.dumps(contents, indent=2) + "\n", encoding="utf-8")
    for path in [*folder.rglob("*"), folder]:
        sync(path)


def result_files(folder: Path) -> set[str]:
    """The names in a folder that its result owns. Any others are the user's."""
    if not (folder / SUMMARY).is_file():
        return set()
    listed = {SUMMARY, *read_summary(folder)[1].get("files", [])}
    return {path.name for path in folder.iterdir() if path.name in listed}
