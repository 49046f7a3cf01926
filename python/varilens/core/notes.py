"""What was read and what was left out, gathered from the readers for a study's report."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


def note(text: str) -> None:
    """Add a line, such as "a.csv: 25 items × 5 factors". Outside a study, it is lost."""
    lines = _notes.get()
    if lines is not None and text not in lines:
        lines.append(text)


def notes() -> list[str]:
    return list(_notes.get() or ())


@contextmanager
def collecting_notes() -> Iterator[None]:
    """Begin an empty list of notes. It decorates each study's function."""
    token = _notes.set([])
    try:
        yield
    finally:
        _notes.reset(token)
