"""What every reader shares: a file that exists, and its text."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from varilens.core.errors import InputError
from varilens.core.notes import note
from varilens.core.paths import PathLike

MAX_BYTES = 2 * 10**9
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SPSS_AND_STATA = (".sav", ".zsav", ".dta")
BINARY_TABLES = (*WORKBOOKS, *SPSS_AND_STATA)

_BYTE_ORDER_MARKS = {  # UTF-32's come first, since one of them begins with UTF-16's
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8-sig": (codecs.BOM_UTF8,),
}
_encoding: ContextVar[str | None] = ContextVar("encoding", default=None)


@contextmanager
def using_encoding(encoding: str | None) -> Iterator[None]:
    """Inside a `with` block, read text files that are not UTF-8 in this encoding.

    Args:
        encoding: Any name that Python knows, such as "cp1252" or "shift_jis". None keeps the
            current setting. Files in UTF-8, or with a byte order mark, are read as before.

    Yields:
        Nothing. The earlier setting is restored when the block ends.
    """
    try:
        "a".encode("utf-8" if encoding is None else encoding)
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{encoding!r} is not a text encoding; give one such as cp1252") from None
    token = _encoding.set(encoding or _encoding.get())
    try:
        yield
    finally:
        _encoding.reset(token)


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
    if path.suffix.lower() in BINARY_TABLES:
        raise InputError(f"{path} is not a text file; export it as CSV or plain text")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of 2 GB for a text file; split or convert it")
    text = _decoded(path.read_bytes(), path)
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    return text


def json_values(text: str, source: PathLike) -> Iterator[tuple[int, Any]]:
    """Each JSON value with the line where it begins: one, or several as in JSON Lines."""
    decoder, non_space, line, start, end = json.JSONDecoder(), re.compile(r"\S"), 1, 0, 0
    while found := non_space.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            place = f"{source}, line {line}," if end else source
            raise InputError(f"{place} is not valid JSON: {error}") from None
        yield line, value


def _decoded(data: bytes, path: Path) -> str:
    marked = [name for name, marks in _BYTE_ORDER_MARKS.items() if data.startswith(marks)][:1]
    # UTF-8 comes first, because one command may read a UTF-8 corpus and a spreadsheet's CSV.
    encodings = marked or list(filter(None, ["utf-8", _encoding.get()]))
    for encoding in encodings:
        with suppress(UnicodeError):
            if "\0" not in (text := data.decode(encoding)):
                if encoding != encodings[0]:
                    note(f"{path.name} as {encoding}")
                return text
    if marked:
        raise InputError(f"{path} is marked as {marked[0]}, but is damaged; save it again")
    raise InputError(
        f"{path} is not text in {' or '.join(encodings)}; save it as UTF-8, or name its encoding, "
        'as in --encoding cp1252 (in Python, `with vl.using_encoding("cp1252"):`)'
    )
