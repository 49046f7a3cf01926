"""What counts as a path."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]


def existing_paths(value: object) -> list[Path]:
    """What a value, or each in a list of values, names on disk, with every link followed."""
    if isinstance(value, list | tuple | set):
        return [path for item in value for path in existing_paths(item)]
    if not isinstance(value, str | os.PathLike):
        return []
    # Unlike pathlib, os.path does not raise on text that is too long or names an unknown user.
    spellings = {os.fspath(value), os.path.expanduser(value)}  # noqa: PTH111
    return [Path(spelling).resolve() for spelling in filter(os.path.exists, spellings)]


def name_of(source: PathLike) -> str:
    """What a result may call a file, a folder or a model: its name, without its place on disk.

    A name on the hub, such as "openai-community/gpt2", stays whole.
    """
    text = os.fspath(source)
    if isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", text):
        return Path(text).name if existing_paths(text) else text
    return Path(os.path.abspath(os.path.expanduser(text))).name  # noqa: PTH100, PTH111


def numbered(name: PathLike, suffix: str = "") -> Iterator[Path]:
    """Names to try in turn: name, name-2, name-3 and so on."""
    yield Path(f"{name}{suffix}")
    for number in itertools.count(2):
        yield Path(f"{name}-{number}{suffix}")
