"""What every reader shares: a file that exists, and its text."""

import csv
from pathlib import Path

from bs4 import UnicodeDammit

from varilens.core.errors import InputError, warn
from varilens.core.paths import PathLike

MAX_BYTES = 2 * 10**9
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

csv.field_size_limit(max(csv.field_size_limit(), 10**7))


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
