"""Rows of text under named columns, from delimited text or a workbook."""

import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from varilens.core.errors import InputError
from varilens.readers.quoting import split_line, split_rows

_TITLE_LINES = 50

HeaderScore = Callable[[list[str]], int]  # how much a row looks like the header; 0 for not at all


@dataclass(frozen=True)
class Records:
    source: str
    header: list[str]  # empty if the columns have no names
    rows: list[tuple[str, list[Any]]]  # each row's place, such as "line 3", and its cells

    def column(self, index: int) -> list[Any]:
        return [cells[index] for _, cells in self.rows]

    def find(self, names: Sequence[str]) -> int | None:
        """The column with the first of these names that is there."""
        keys = [column_key(name) for name in self.header]
        for name in map(column_key, names):
            if keys.count(name) > 1:
                raise InputError(f"{self.source} has two columns called {name!r}; rename one")
            if name in keys:
                return keys.index(name)
        return None


def column_key(name: object) -> str:
    return re.sub(r"[\s_.-]+", "", plain_value(name)).casefold()


def plain_value(cell: object) -> str:
    """One spelling for a label or an id: trimmed, with accents composed, and 1.0 as 1."""
    text = unicodedata.normalize("NFKC", "" if cell is None else str(cell)).strip()
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def lines_of(text: str) -> list[str]:
    """With their endings. `str.splitlines` would also break at U+0085 and the like."""
    return io.StringIO(text, newline="").readlines()


def delimited_records(lines: list[str], path: Path, score: HeaderScore) -> Records | None:
    """The rows below the best header, or None if there is no header."""
    candidates = [
        (index, separator, split_line(line, separator))
        for index, line in enumerate(lines[:_TITLE_LINES])
        for separator in (",;\t| " if line.startswith('"') else ",;\t|")  # R separates by spaces
    ]
    first, separator, header = max(candidates, key=lambda one: (score(one[2]), len(one[2]) > 1))
    if not score(header):
        return None
    (_, names), *rows = split_rows(lines, first, separator, path)
    rows = [row for row in rows if any(map(str.strip, row[1]))]
    if _has_row_names([cells for _, cells in rows], len(names), lines[first].startswith('"')):
        names = ["", *names]
    while not names[-1]:
        names.pop()
    width = len(names)
    for number, cells in rows:
        if any(cells[width:]) or len(cells) == 1 < width:
            raise InputError(
                f"{path}, line {number}, has {len(cells)} cells and the header has {width}; "
                f"put quotes around any text that holds {separator!r} or a line break"
            )
    return Records(str(path), names, _padded("line", rows, width))


def workbook_records(path: Path, score: HeaderScore) -> Records | None:
    """The rows of the one sheet that has a header, or None if none has."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
                for name in book.sheet_names
            }
    except (CalamineError, OSError) as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}); save it again") from None
    found = {}
    for name, grid in sheets.items():
        headers = [list(map(plain_value, row)) for row in grid[:_TITLE_LINES]]
        header = max(headers, key=score, default=[])
        if score(header):
            below = list(enumerate(grid, 1))[headers.index(header) + 1 :]
            rows = [row for row in below if any(map(plain_value, row[1]))]
            found[name] = Records(
                f"{path}, sheet {name}", header, _padded("row", rows, len(header))
            )
    if len(found) > 1:
        raise InputError(f"{path} has tables on the sheets {', '.join(found)}; save one by itself")
    return next(iter(found.values()), None)


def _has_row_names(rows: list[list[str]], width: int, quoted: bool) -> bool:
    """R starts each row with its name, and gives that column no place in the header."""
    return (
        all(len(cells) == width + 1 and (quoted or cells[0].isdecimal()) for cells in rows)
        and any(cells[-1] for cells in rows)
        and len({cells[0] for cells in rows}) == len(rows)
    )


def _padded(
    unit: str, rows: Iterable[tuple[int, list[Any]]], width: int
) -> list[tuple[str, list[Any]]]:
    return [(f"{unit} {number}", (cells + [""] * width)[:width]) for number, cells in rows]
