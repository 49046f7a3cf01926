"""A table of numbers as a grid of cells, from delimited text, printed columns or a workbook."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from varilens.core.arrays import Vector
from varilens.core.errors import InputError
from varilens.core.notes import note
from varilens.core.paths import PathLike
from varilens.readers.text import WORKBOOKS, existing_file, read_text

SAMPLE = 200  # the rows that decide a layout
_NUMBER = re.compile(r"[-+−–]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_MISSING = {"", "na", "nan", "n/a", "#n/a", ".", "null", "none", "-", "–", "—"}
_PLAIN = str.maketrans(",−–", ".--")
_RULE = re.compile(r"[-=+_:\0]*")


@dataclass(frozen=True)
class Row:
    line: int
    joined: str  # one string, as a list of cells takes eight times the memory
    indent: int = 0

    @property
    def cells(self) -> list[str]:
        return self.joined.split("\0")

    @property
    def filled(self) -> list[str]:
        """The cells, without empty ones at the end."""
        return self.joined.rstrip("\0").split("\0")

    def __str__(self) -> str:
        return " ".join(self.joined.replace("\0", " ").split())


@dataclass(frozen=True)
class Grid:
    rows: list[Row]  # without empty rows and ruled lines
    spaced: bool  # white space parts the cells, so an empty cell leaves no trace


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_fraction(cell: str) -> bool:
    return is_number(cell) and not cell.lstrip("-+−–").isdigit()


def is_value(cell: str) -> bool:
    """Whether a cell is a number, or stands for a missing one."""
    return is_number(cell) or cell.lower() in _MISSING


def numbers_of(cells: list[str]) -> Vector:
    """Cells as numbers, with NaN for whatever is not one."""
    joined = "\0".join(cells).replace("_", "?")  # Python reads 1_0 as ten
    plain = joined.translate(_PLAIN).split("\0")
    with suppress(ValueError):
        return np.array(plain, dtype=np.float64)
    return np.array([float(cell) if is_number(cell) else np.nan for cell in plain])


def final_values(cells: list[str]) -> list[str]:
    return list(itertools.takewhile(is_value, reversed(cells)))[::-1]


def read_grid(source: PathLike, sheet: str | None = None) -> Grid:
    path = existing_file(source)
    if path.suffix.lower() in WORKBOOKS:
        return Grid(list(_kept(_sheet_rows(path, sheet))), spaced=False)
    if sheet is not None:
        raise InputError(f"{path} is not a workbook; leave out --sheet")
    lines = read_text(path).split("\n")
    sample = list(itertools.islice(filter(str.strip, lines), SAMPLE))
    try:
        # The first that does about as well as any: spaces and commas also occur within cells.
        scores = {mark: _numbers_found(_text_rows(sample, mark)) for mark in "\t;| ,"}
        separator = next(mark for mark in scores if scores[mark] >= 0.7 * max(scores.values()))
        return Grid(list(_kept(_text_rows(lines, separator))), spaced=separator == " ")
    except csv.Error as error:
        raise InputError(f"{path} cannot be split into cells: {error}") from None


def _numbers_found(rows: Iterable[Row]) -> int:
    """A score: ten for each row that ends in several values, and one for each with a number."""
    ends = [row.filled[-20:] + [""] * row.joined.endswith("\0") for row in rows]
    runs = [run for run in map(final_values, ends) if any(map(is_number, run))]
    return 10 * sum(len(run) > 1 for run in runs) + sum(
        any(map(is_number, end[1:])) for end in ends
    )


def _kept(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if not _RULE.fullmatch(row.joined))


def _text_rows(lines: list[str], separator: str) -> Iterator[Row]:
    # Not pandas, which needs rows of one length: titles and footnotes are shorter or longer.
    spaced = separator == " "
    tidy = (" ".join(line.replace("|", " ").split()) if spaced else line + "\n" for line in lines)
    reader = csv.reader(tidy, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        line = lines[reader.line_num - 1]
        yield Row(reader.line_num, "\0".join(map(str.strip, cells)), len(line) - len(line.lstrip()))


def _sheet_rows(path: Path, sheet: str | None) -> Iterator[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    except (CalamineError, OSError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None
    used = [name for name, cells in sheets.items() if cells.height]
    if not used:
        raise InputError(f"{path} is empty")
    chosen = [name for name in used if sheet is None or name.casefold() == sheet.casefold()]
    if len(chosen) != 1:
        raise InputError(f"{path} has the sheets {', '.join(map(repr, used))}; name one (--sheet)")
    if len(used) > 1:
        note(f"{path.name}: sheet {chosen[0]!r}")
    for line, cells in enumerate(sheets[chosen[0]].to_python(skip_empty_area=False), 1):
        yield Row(line, "\0".join(map(_spelled, cells)))


def _spelled(cell: object) -> str:
    """A workbook holds every number as a float, item numbers too."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()
