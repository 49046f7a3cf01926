"""Whether a list names a corpus's files, or is its text. A mistyped path is never a document."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.models.chat import Conversation
from varilens.readers.chats import conversation_in

_LONGEST_NAME = 255
_SENTENCE_END = re.compile(r"[^./\\\s]\s*[.!?…。！？؟।]+[\"'”’»」)]*$")
_FILE_ENDING = re.compile(r"\.(te?xt|md|(nd)?jsonl?|[ct]sv|parquet|gz|zip)$", re.IGNORECASE)
_PATH_START = re.compile(r"(~|\.{0,2}|[A-Za-z]:)[/\\]\w")


@dataclass(frozen=True, repr=False)
class Strings:
    """Documents given in Python. It prints as their number, to keep a study's record short."""

    texts: Sequence[str] | Sequence[Conversation]

    def __repr__(self) -> str:
        unit = "chat" if isinstance(self.texts[0], Conversation) else "string"
        return f"1 {unit}" if len(self.texts) == 1 else f"{len(self.texts):,} {unit}s"


def paths_or_strings(items: Sequence[Any]) -> Sequence[PathLike] | Strings:
    """Documents if some items read as prose and none as a path; paths if none reads as prose."""
    if alone := conversation_in(items, "the corpus"):
        return Strings([alone])
    chats = [conversation_in(one, f"item {n:,} of the corpus") for n, one in enumerate(items, 1)]
    if chats and all(chats):
        return Strings(list(filter(None, chats)))
    for number, item in enumerate(items, 1):
        if not isinstance(item, str | os.PathLike):
            raise InputError(
                f"item {number:,} of the corpus is {item!r:.40}; give strings of text, or paths, "
                "or nothing but chats"
            )
    strings = [item for item in items if isinstance(item, str)]
    prose = next((text for text in strings if _is_prose(text) and not _is_path(text)), None)
    if prose is None:
        return items
    if (path := next(filter(_is_path, items), None)) is not None:
        raise InputError(
            f"the corpus mixes paths, such as {str(path)!r}, with text, such as {prose[:40]!r}; "
            "give only one kind, or save the texts as JSON Lines"
        )
    return Strings(strings)


def existing_path(name: PathLike) -> Path | None:
    """None if nothing has that name, or nothing could: prose may be too long to be one."""
    try:
        path = Path(name).expanduser()
        return path if path.exists() else None
    except (OSError, RuntimeError):
        return None


def _is_path(item: PathLike) -> bool:
    if not isinstance(item, str):
        return True
    if not re.search(r"\w", item):  # an empty line or a full stop is no folder
        return False
    if existing_path(item):
        return True
    line = item.strip()
    if "\n" in line or len(line) > _LONGEST_NAME or _SENTENCE_END.search(line):
        return False
    folder, slash, _ = line.partition("/")
    in_a_folder = folder and slash and existing_path(folder)
    return bool(in_a_folder or _FILE_ENDING.search(line) or _PATH_START.match(line))


def _is_prose(text: str) -> bool:
    line = text.strip()
    if "\n" in line or len(line) > _LONGEST_NAME or _SENTENCE_END.search(line):
        return True
    is_long = len(line.split()) >= 4 or len(line) > 60
    return is_long and not re.search(r"[/\\]", line)
