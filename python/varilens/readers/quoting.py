"""Cells of free text from delimited lines. Quoted text is kept exactly; the rest is trimmed."""

import csv
import math
import re
from collections.abc import Iterator
from functools import partial

from varilens.core.errors import InputError
from varilens.core.notes import note
from varilens.core.paths import PathLike

_reader = partial(csv.reader, skipinitialspace=True, strict=True)

_QUOTED = r' *"(?:[^"]|"")*+" *'

csv.field_size_limit(max(csv.field_size_limit(), 10**7))


def split_line(line: str, separator: str) -> list[str]:
    """One line's cells, where a quote that does not enclose its whole cell is part of the text."""
    mark = re.escape(separator)
    cells = re.findall(rf"(?:^|{mark})({_QUOTED}(?={mark}|$)|[^{mark}]*)", " " + line.strip("\r\n"))
    return [
        cell.strip()[1:-1].replace('""', '"') if re.fullmatch(_QUOTED, cell) else cell.strip()
        for cell in cells
    ]


def split_rows(
    lines: list[str], first: int, separator: str, path: PathLike
) -> Iterator[tuple[int, list[str]]]:
    """Each row from the line at index `first` on, with its line's number. Lines keep their ends."""
    lines = lines[first:]
    if any('\\"' in line for line in lines):  # R's write.table escapes quotes so
        doubled = [line.replace('\\"', '""') for line in lines]
        lines = min(lines, doubled, key=lambda reading: _raggedness(reading, separator))
    # Many TSV files are not quoted at all, and there a stray quote must not swallow the next rows.
    tabs = {line.count("\t") for line in lines if line.strip()}
    is_quoted = all(re.fullmatch(_QUOTED, cell) for cell in lines[0].strip().split("\t"))
    row_a_line = separator == "\t" and len(tabs) == 1 and not is_quoted
    start = trimmed = 0
    while start < len(lines):
        number, stop = first + start + 1, start + 1 if row_a_line else len(lines)
        reader = _reader((lines[n] for n in range(start, stop)), delimiter=separator)
        try:
            found, length = next(reader), reader.line_num
            raw = "".join(lines[start : start + length])
            cells = [c if '"' + c.replace('"', '""') + '"' in raw else c.strip() for c in found]
            trimmed += cells != found
        except csv.Error:
            cells, length = split_line(lines[start], separator), 1
            if not row_a_line and any(map(_is_open, cells)):
                raise InputError(
                    f"{path}, line {number}, has a quotation mark that is never closed; "
                    "put the text in quotes, and double each quotation mark inside it"
                ) from None
        yield number, cells
        start += length
    if trimmed:
        note(f"{path} without the spaces around unquoted cells, in {trimmed:,} rows")


def _raggedness(lines: list[str], separator: str) -> tuple[float, int]:
    """How many lengths the rows have, then how many rows: a misread quote breaks a row up."""
    try:
        lengths = [len(row) for row in _reader(lines, delimiter=separator) if row][1:]
    except csv.Error:
        return math.inf, 0
    return len(set(lengths)), len(lengths)


def _is_open(cell: str) -> bool:
    return cell.startswith('"') and (cell.count('"') % 2 == 1 or '\\"' in cell)
