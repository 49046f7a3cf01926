"""What was read and what was left out, gathered from the readers for a study's report."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from varilens.core.display import visible
from varilens.core.paths import PathLike, name_of

_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)
_places: ContextVar[tuple[PathLike, ...]] = ContextVar("places", default=())


def note(text: str) -> None:
    """Add a line, such as "a.csv: 25 items × 5 factors". Outside a study, it is lost."""
    lines, text = _notes.get(), without_places(text)
    if lines is not None and text not in lines:
        lines.append(text)


def notes() -> list[str]:
    return list(_notes.get() or ())


def without_places(text: str) -> str:
    """The text, with a name for each path that the running study was given, however it is spelt."""
    names = {
        shown(str(spelling)): shown(name)
        for given in _places.get()
        if (name := name_of(given))
        for path in [Path(os.path.expanduser(given))]  # noqa: PTH111
        for spelling in (os.fspath(given), Path(given), path, path.absolute(), path.resolve())
        if os.sep in str(spelling)
        for shown in (str, visible)
    }
    for spelling in sorted(names, key=len, reverse=True):
        text = text.replace(spelling, names[spelling])
    return text


@contextmanager
def hiding_places(places: Iterable[PathLike]) -> Iterator[None]:
    """Say which paths `without_places` looks for."""
    token = _places.set((*_places.get(), *places))
    try:
        yield
    finally:
        _places.reset(token)


@contextmanager
def collecting_notes() -> Iterator[None]:
    """Begin an empty list of notes. It decorates each study's function."""
    token = _notes.set([])
    try:
        yield
    finally:
        _notes.reset(token)
