"""Whether a result may go in a folder: asked before the work starts, and again when it ends."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from varilens.core.errors import InputError
from varilens.core.paths import PathLike, existing_paths, numbered
from varilens.store.shards import has_weights
from varilens.store.summary import SUMMARY, read_summary, result_files


@dataclass(frozen=True)
class Destination:
    """Where a result is to go.

    Attributes:
        inputs: What the run was given. Any of it that is on disk must survive the saving.
        with_model: The result includes a model, and so may replace one.
    """

    folder: PathLike
    overwrite: bool
    inputs: Sequence[object] = ()
    with_model: bool = False

    def check(self) -> None:
        """Refuse, if the result cannot go here or would destroy something."""
        folder = Path(self.folder).resolve()
        nearest = next(filter(os.path.exists, (folder, *folder.parents)))
        if folder == Path.cwd():
            raise InputError("the result needs a folder of its own, not the current one")
        if nearest == folder and not _is_empty(folder):
            self._check_replacing(folder)
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise InputError(f"cannot write in {nearest}; choose another folder")

    def _check_replacing(self, folder: Path) -> None:
        if not (folder / SUMMARY).is_file():
            raise InputError(f"{folder} exists and is not a varilens result; choose another folder")
        if not self.overwrite:
            raise InputError(
                f"{folder} holds an earlier result; choose another, or ask to overwrite"
            )
        read_summary(folder)
        replaced = result_files(folder)
        for path in existing_paths(list(self.inputs)):
            if _depends_on(path, folder, replaced):
                raise InputError(
                    f"{path} is an input of this run, and overwriting {folder} would destroy it; "
                    "choose another folder for the result, or use a copy as the input"
                )
        if has_weights(replaced) and not self.with_model:
            raise InputError(
                f"{folder} holds a saved model, which this result would delete; choose another "
                "folder, or delete that one yourself"
            )


@contextmanager
def reserved(name: PathLike) -> Iterator[Path]:
    """Claim name, or else name-2 and so on, as an empty folder. If it stays empty, it goes."""
    for folder in numbered(name):
        try:
            folder.mkdir()
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(
                f"cannot write in {folder.absolute().parent} ({error.strerror}); choose another "
                "folder with --out"
            ) from None
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()


def _is_empty(folder: Path) -> bool:
    """But for what a fresh disk holds, and our own unfinished writing."""
    return folder.is_dir() and all(
        path.name == "lost+found" or path.match(".*.partial") for path in folder.iterdir()
    )


def _depends_on(source: Path, folder: Path, replaced: set[str]) -> bool:
    """Whether an input is the folder, one of the files to be replaced, or has links to them."""
    if source.samefile(folder):
        return True
    links = [path for path in source.glob("*") if path.is_symlink()] if source.is_dir() else []
    return any(
        path.name in replaced and path.parent.samefile(folder)
        for path in existing_paths([source, *links])
    )
