"""A result's folder appears whole or not at all, and a finished result is never thrown away."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.store.atomic import partial_name
from varilens.store.destination import Destination, reserved
from varilens.store.publishing import publish
from varilens.store.records import load_record
from varilens.store.summary import read_summary as read_summary
from varilens.store.summary import write_summary

RECORD = "result.safetensors"


def load_part(folder: PathLike, part: str, schema: Any) -> Any:
    """One part of the result in a folder, such as its "rotation". None if it has no such part."""
    kind = read_summary(folder)[0]
    if kind in ("model", "saelens", "reproduction"):  # these folders hold no record
        return None
    return load_record(Path(folder, RECORD), kind, schema, part)


def new_folder(
    folder: PathLike,
    kind: str,
    summary: dict[str, Any],
    overwrite: bool,
    inputs: Sequence[object] = (),
) -> AbstractContextManager[Path]:
    """Check a destination, and go on to `filling` it."""
    destination = Destination(folder, overwrite, inputs, with_model=kind == "model")
    destination.check()
    return filling(destination, kind, summary)


@contextmanager
def filling(
    destination: Destination, kind: str, summary: dict[str, Any], essential: str = RECORD
) -> Iterator[Path]:
    """Yield a hidden folder to fill, then move it into place with `summary` as it then is.

    Once the file `essential` is written, a failure keeps the result elsewhere and says where.
    """
    folder = Path(destination.folder).resolve()
    partial = _staging_folder(folder)
    try:
        yield partial
        write_summary(partial, kind, summary)
        destination.check()
        publish(partial, folder)
    except Exception as error:
        if not (partial / essential).exists():
            raise
        write_summary(partial, kind, summary)
        kept = _keep_elsewhere(partial, folder)
        cause = error if isinstance(error, InputError | OSError) else repr(error)
        raise InputError(f"saving failed ({cause}); the result is kept in {kept}") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _staging_folder(folder: Path) -> Path:
    """On the destination's own disk: beside it, or inside it if it cannot be renamed."""
    fixed = folder.is_dir() and (os.path.ismount(folder) or not os.access(folder.parent, os.W_OK))
    partial = partial_name(folder / "result" if fixed else folder)
    partial.mkdir(parents=True)
    return partial


def _keep_elsewhere(partial: Path, folder: Path) -> Path:
    # In a mount point, what lies beside it would vanish with the container.
    place = partial.parent if os.access(partial.parent, os.W_OK) else Path(tempfile.mkdtemp())
    with reserved(place / f"{folder.name}-kept") as kept:
        for path in partial.iterdir():
            shutil.move(path, kept)
    return kept
