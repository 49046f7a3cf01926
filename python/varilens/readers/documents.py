"""The documents in one file of a corpus, as running text."""

import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

from varilens.core.errors import InputError
from varilens.models.chat import Conversation
from varilens.readers.chats import conversation_in
from varilens.readers.text import json_values, read_text

Document = str | Conversation

_PLAIN = (".txt", ".text", ".md")
_JSON = (".jsonl", ".ndjson", ".json")
SUFFIXES = (*_PLAIN, *_JSON)
_TEXT_KEYS = ("text", "content", "body", "sentence")
_WRAP_WIDTH = 100
_UNWRAPPED_AT_ONCE = 2_000_000  # characters


def read_documents(path: Path, in_folder: bool) -> list[Document]:
    """A text file is one document, and JSON has one for each entry.

    An empty file has none. Nor has JSON without any text if it merely lies `in_folder`.
    """
    try:
        text = read_text(path)
    except InputError as error:
        if "is empty" in str(error):
            return []
        raise
    suffix = path.suffix.lower()
    # A pipe has no suffix to go by.
    is_json = suffix in _JSON or (suffix not in _PLAIN and re.match(r'\s*(\[\s*){0,2}\{\s*"', text))
    if not is_json:
        return [unwrapped(text)]
    documents: list[Document] = []
    lacking = None
    for place, entry in _json_entries(text, path):
        body = entry if isinstance(entry, str) and not in_folder else _text_of(entry)
        if body is not None:
            documents.append(unwrapped(body))
        elif chat := conversation_in(entry, f"{place} of {path}"):
            documents.append(chat)
        else:
            lacking = lacking or place
    if lacking and (documents or not in_folder):
        raise InputError(
            f'{path}, {lacking}, has no string called "text", nor "messages" with roles'
        )
    return documents


def _json_entries(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    """Each entry and its place: in JSON Lines, a list, or a list under a key such as "data"."""
    values = json_values(text, path)
    opening = list(islice(values, 2))
    if len(opening) > 1:
        yield from ((f"line {line}", entry) for line, entry in chain(opening, values))
        return
    whole = opening[0][1]
    if isinstance(whole, dict) and conversation_in(whole, str(path)):
        whole = [whole]
    elif isinstance(whole, dict) and _text_of(whole) is None:
        lists = [value for value in whole.values() if isinstance(value, list)]
        filled = [
            value
            for value in lists
            if any(_text_of(entry) or conversation_in(entry, str(path)) for entry in value)
        ]
        whole = [entry for value in filled for entry in value] or whole
    for number, entry in enumerate(whole if isinstance(whole, list) else [whole], 1):
        yield f"entry {number}", entry


def _text_of(entry: Any) -> str | None:
    """An object's text, where null is an empty one. None if it has no such field."""
    if not isinstance(entry, dict):
        return None
    fields = {key.strip().casefold(): value for key, value in entry.items()}
    bodies = [fields[key] for key in _TEXT_KEYS if key in fields]
    if not bodies or not isinstance(bodies[0], str | None):
        return None
    return bodies[0] or ""


def pieces(text: str, size: int, boundary: str) -> Iterator[str]:
    """Parts of about `size` characters, each ending at the pattern `boundary` if one is near."""
    start = 0
    while start < len(text):
        end = start + size
        if found := re.compile(boundary).search(text, end, end + size):
            end = found.start()
        yield text[start:end]
        start = end


def unwrapped(text: str) -> str:
    """Join the lines of hard-wrapped paragraphs. A sentence or paragraph a line is left alone."""
    inside_a_word = r"(?<=\S)(?=\S)"  # so that stripping a piece loses nothing
    return "".join(map(_unwrapped_piece, pieces(text, _UNWRAPPED_AT_ONCE, inside_a_word)))


def _unwrapped_piece(text: str) -> str:
    lines = [line.strip() for line in text.strip().split("\n")]
    broken = [line for line, after in pairwise(lines) if line and after]
    mid_sentence = sum(len(line) <= _WRAP_WIDTH and line[-1] not in ".!?\"'”’)" for line in broken)
    text = "\n".join(lines)
    if 2 * mid_sentence > len(broken):
        text = re.sub(r"(?<!\n)\n(?!\n)", " ", text)
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"[ \t]{2,}", " ", text))
