"""Moving a finished folder into place, without losing what the user had put there."""

import csv
import shutil
from pathlib import Path

from varilens.core.errors import InputError, warn
from varilens.core.paths import numbered
from varilens.store.atomic import partial_name
from varilens.store.summary import SUMMARY, result_files

_AXES = "axes.csv"  # the one file of ours that users are invited to edit


def publish(partial: Path, folder: Path) -> None:
    """Put `partial` in the place of `folder`: absent, empty, or an earlier result."""
    if not folder.exists():
        shutil.move(partial, folder)
        return
    ours = result_files(folder)
    theirs = [path.name for path in folder.iterdir() if path.name not in ours]
    if clash := [name for name in theirs if (partial / name).exists()]:
        raise InputError(f"{folder / clash[0]} is not varilens's to replace; move it away")
    if _AXES in ours and _would_lose_names(folder / _AXES, partial / _AXES):
        copy = next(path for path in numbered(folder / "axes-named", ".csv") if not path.exists())
        shutil.copy2(folder / _AXES, copy)
        theirs.append(copy.name)
        warn(f"the earlier {_AXES} was edited, and is kept as {copy}; give it as --names")
    if not (ours and _swap(partial, folder, theirs)):
        _fill(partial, folder, ours)


def _swap(partial: Path, folder: Path, theirs: list[str]) -> bool:
    """Exchange whole folders. Returns False, with nothing changed, if that cannot be done."""
    if partial.parent != folder.parent:
        return False
    # A kill between these renames leaves the earlier result whole, under this name.
    earlier = partial.with_name(partial.name.lstrip(".")).with_suffix(".earlier")
    try:
        folder.replace(earlier)
    except OSError:
        return False
    partial.replace(folder)
    for name in theirs:
        (earlier / name).replace(folder / name)
    shutil.rmtree(earlier)
    return True


def _fill(partial: Path, folder: Path, ours: set[str]) -> None:
    """Write into a folder that stays, such as a mount point. Its summary goes first and comes
    last, so that a mixture is never taken for a result."""
    if partial.parent != folder:  # any copying between disks is done before anything is deleted
        partial = Path(shutil.move(partial, partial_name(folder / "result")))
    for name in sorted(ours, key=lambda name: name != SUMMARY):
        if (folder / name).is_dir() and not (folder / name).is_symlink():
            shutil.rmtree(folder / name)
        else:
            (folder / name).unlink()
    for path in sorted(partial.iterdir(), key=lambda path: path.name == SUMMARY):
        path.replace(folder / path.name)
    partial.rmdir()


def _would_lose_names(earlier: Path, new: Path) -> bool:
    try:
        return not _names_in(earlier) <= (_names_in(new) if new.exists() else set())
    except (ValueError, KeyError, csv.Error):
        return True  # no longer as we write it, so another program has saved it


def _names_in(path: Path) -> set[tuple[str, str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file)
        return {(row["basis"], row["axis"], row["name"]) for row in rows if row["name"]}
