"""What every reader shares: a file that exists, and its text."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from varilens.core.errors import InputError, warn
from varilens.core.paths import PathLike

MAX_BYTES = 2 * 10**9
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

csv.field_size_limit(max(csv.field_size_limit(), 10**7))

Line = tuple[int, list[str]]  # its number in the file, and its cells


def existing_file(source: PathLike) -> Path:
    """The path of a file or a pipe."""
    path = Path(source).expanduser()
    if path.is_dir() or not path.exists():
        raise InputError(f"there is no file {path}")
    if path.suffix.lower() in (".docx", ".pdf", ".zip", ".gz", ".bin", ".parquet"):
        raise InputError(f"{path} is not a text file; export or unpack it as CSV or plain text")
    return path


def read_text(source: PathLike) -> str:
    """A file's text, with every line ending as a newline."""
    return read_verbatim(source).replace("\r\n", "\n").replace("\r", "\n")


def read_verbatim(source: PathLike) -> str:
    """A file's text, with its own line endings."""
    path = existing_file(source)
    if path.suffix.lower() in WORKBOOKS:
        raise InputError(f"{path} is not a text file; export it as CSV or plain text")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of 2 GB for a text file; split or convert it")
    # A byte-order mark decides; otherwise the first of these that fits.
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    text, encoding = decoded.unicode_markup or "", str(decoded.original_encoding)
    if "\0" in text:
        raise InputError(f"{path} is not text in an encoding that varilens reads; save it as UTF-8")
    if not text.strip():
        raise InputError(f"{path} is empty")
    if decoded.contains_replacement_characters or not encoding.startswith("utf"):
        warn(
            f"{path} is not valid UTF-8 and was read as {encoding}, which may garble accents and "
            "punctuation; save it as UTF-8, or mend its damaged bytes"
        )
    return text


def split_cells(lines: Iterable[str], separator: str) -> Iterator[Line]:
    """The rows that are not blank, without empty cells at their ends. " " is any white space."""
    spaced = separator == " "
    reader = csv.reader(
        (" ".join(line.split()) if spaced else line + "\n" for line in lines),
        delimiter=separator,
        skipinitialspace=True,
    )
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} cannot be split into cells: {error}") from None


def header_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def pick_columns(keys: list[str], wanted: dict[str, tuple[str, ...]]) -> dict[str, int]:
    """Each role's column, by the first of its names that is there."""
    places = {}
    for role, names in wanted.items():
        if name := next((name for name in names if name in keys), None):
            if keys.count(name) > 1:
                raise InputError(f"two columns are called {name!r}; rename or remove one")
            places[role] = keys.index(name)
    return places


def json_objects(text: str, path: PathLike) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects of JSON Lines or of a JSON list, each with its line or place."""
    is_list = text.lstrip().startswith("[")
    for number, line in enumerate([text] if is_list else text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            parsed = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {number}, is not valid JSON: {error}") from None
        for place, item in enumerate(parsed, 1) if is_list else [(number, parsed)]:
            if not isinstance(item, dict):
                raise InputError(f'{path}, entry {place}, must be an object such as {{"text": …}}')
            yield place, item
