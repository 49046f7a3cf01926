"""A table of answers as a DataFrame of unjudged cells, from delimited text, a workbook or SPSS."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from varilens.core.errors import InputError
from varilens.core.notes import note
from varilens.core.paths import PathLike
from varilens.readers.grid import SAMPLE, is_number, is_value, read_grid
from varilens.readers.matrix import read_npy
from varilens.readers.text import WORKBOOKS, existing_file, read_text

Cells = list[str]

_SEPARATORS = "\t;,| "
_SUMMARY = re.compile(
    r"(grand |item )?(totals?|sums?|means?|averages?|medians?|sd|std\.? ?dev\w*|count|min|max)\W*",
    re.IGNORECASE,
)


def read_table(source: PathLike, header: bool | None, sheet: str | None, triangle: bool) -> Any:
    """Columns without a name are called "". With `triangle`, rows may be of any length."""
    path = existing_file(source)
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        return _from_rows([row.cells for row in read_grid(path, sheet).rows], path, header)
    if sheet is not None:
        raise InputError(f"{path} is not a workbook; leave out --sheet")
    if suffix in (".sav", ".zsav"):
        return _from_spss(path)
    if suffix == ".npy":
        return read_npy(path)
    try:
        return _from_text(read_text(path), path, header, triangle)
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"{path} cannot be split into cells ({str(error).strip()}); put quotes around any "
            "text that holds a separator, and double each quotation mark inside it"
        ) from None


def _from_spss(path: Path) -> Any:
    import pyreadstat

    try:
        # This turns the values that the file declares missing into NaN.
        return pyreadstat.read_sav(str(path))[0]
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(
            f"{path} cannot be read as an SPSS file ({error}); save it again"
        ) from None


def _from_text(text: str, path: Path, header: bool | None, triangle: bool) -> Any:
    opening = text[:2_000_000]

    def numbers_found(separator: str) -> int:
        rows = itertools.islice(_split(opening, separator), SAMPLE)
        return sum(is_number(cell) for row in rows for cell in row)

    # The first that does about as well as any: commas and spaces also occur within cells.
    found = {separator: numbers_found(separator) for separator in _SEPARATORS}
    separator = next(mark for mark in found if found[mark] >= 0.7 * max(found.values()))
    text = re.sub(rf'(?m)^[{re.escape(separator)} "]*(\n|\Z)', "", text)  # empty rows
    if separator == " " or triangle:
        rows = list(_split(text, separator))
        return _from_rows(rows, path, header, is_spaced=separator == " " and not triangle)

    sample = list(itertools.islice(_split(text[:20_000_000], separator), SAMPLE))
    names, first = _find_header(sample, path, header)
    frame = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=separator,
        header=None,
        names=range(max(len(names), *map(len, sample[first:]))),
        skiprows=first,
        skipinitialspace=True,
        low_memory=False,
    )
    if frame.iloc[:, len(names) - 1].isna().any():
        _note_short_rows(itertools.islice(_split(text, separator), first, None), len(names), path)
    return _named(frame, names, path)


def _split(text: str, separator: str) -> Iterator[Cells]:
    lines: Iterator[str] = (line[0] for line in re.finditer(r".*\n|.+", text))
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return (list(map(str.strip, row)) for row in reader if any(row))


def _from_rows(rows: list[Cells], path: Path, header: bool | None, is_spaced: bool = False) -> Any:
    names, first = _find_header(rows[:SAMPLE], path, header)
    for number, row in enumerate(rows[first:] if is_spaced else (), 1):
        if len(row) != len(names) and any(map(is_number, row)):
            raise InputError(
                f"{path}: row {number} of the answers has {len(row)} cells for {len(names)} "
                "columns; where white space parts the cells, write NA for a missing one"
            )
    columns = itertools.zip_longest(*rows[first:])
    frame = pd.DataFrame(dict(enumerate(columns)), dtype=object)
    return _named(frame.mask(frame == ""), names, path)


def _find_header(rows: list[Cells], path: Path, header: bool | None) -> tuple[Cells, int]:
    """The columns' names, and the place of the first row of answers."""
    numbers = [sum(map(is_number, row)) for row in rows]
    if not any(numbers):
        raise InputError(
            f"{path} has no numbers; if the answers are words such as 'Agree', export them again "
            "as numeric values"
        )
    first = next(n for n, count in enumerate(numbers) if 2 * count > max(numbers))
    width = max(len(row) for row, count in zip(rows, numbers, strict=True) if count)
    words = [{cell for cell in row if not is_value(cell)} for row in rows]
    # Text is a header if it stands over numbers. A title has one cell, and covers no columns.
    numeric = [n for n, cell in enumerate(rows[numbers.index(max(numbers))]) if is_number(cell)]
    heading = [
        n
        for n in range(first)
        if len(words[n]) > max(numbers[n], 1) and 2 * len(words[n]) >= len(numeric)
    ]
    if header is not False and not heading and (header or _counts_columns(rows[first:], path)):
        heading, first = [first], first + 1
    # Above the first full row there may be respondents who answered little.
    while first - 1 not in heading and first and _is_answers(rows[first - 1]):
        first -= 1
    if first >= len(rows):
        raise InputError(f"{path} has a header, but no rows of answers")
    names = [""] * width
    if heading and header is not False:
        # Survey tools add rows with each question's wording, or with its group.
        chosen = max(heading, key=lambda n: len(words[n]))
        names = rows[chosen]
        for other in heading:
            names = [a or b for a, b in itertools.zip_longest(names, rows[other], fillvalue="")]
        names = _with_row_names(names, rows[first:])
        rows = rows[:chosen] + rows[chosen + 1 :]
        above = rows[: first - 1]
    else:
        above = rows[:first]
    if above:
        note(f"{path.name} without the {_described(above)} above the answers")
    return names, first


def _is_answers(row: Cells) -> bool:
    """Whether a row has a number, or only marks of missing answers after its name."""
    if is_number(row[0]) or any(map(is_number, row[1:])):
        return True
    return any(row[1:]) and all(map(is_value, row[1:]))


def _counts_columns(rows: list[Cells], path: Path) -> bool:
    """Whether the first row numbers the columns, as in 1, 2, 3."""
    counts = [cell for cell in rows[0] if is_number(cell)]
    if len(counts) < 3 or not all(map(str.isdecimal, counts)):
        return False
    if any(int(b) - int(a) != 1 for a, b in itertools.pairwise(counts)):
        return False
    if any(counts[-1] in row[-len(counts) :] for row in rows[1:]):
        raise InputError(
            f"{path}: the row {', '.join(counts[:6])} could be a header or answers; say which "
            "(--header, --no-header)"
        )
    return True


def _with_row_names(names: Cells, rows: list[Cells]) -> Cells:
    """R starts each row with its name, and gives that column no place in the header."""
    longest = [row for row in rows if len(row) == len(names) + 1]
    named = len({row[0] for row in rows}) == len(rows) and any(row[-1] for row in longest)
    is_triangle = [len(row) for row in rows] == list(range(2, len(names) + 2))
    return ["", *names] if named and (len(longest) == len(rows) or is_triangle) else names


def _named(frame: Any, names: Cells, path: Path) -> Any:
    """The rows under their names, less the summaries and footnotes that end them."""
    end = len(frame)
    skipped: list[Cells] = []
    while end:
        cells = [str(cell).removesuffix(".0") for cell in frame.iloc[end - 1].dropna()]
        is_footnote = len(cells) == 1 and re.search(r" |^\W{3,}$", cells[0])
        if not (is_footnote or (cells and _SUMMARY.fullmatch(cells[0]))):
            break
        end, skipped = end - 1, [cells, *skipped]
    if skipped:
        note(f"{path.name} without the {_described(skipped)} below the answers")
    beyond = frame.iloc[:end, len(names) :].notna().any(axis=1).to_numpy()
    if beyond.any():
        raise InputError(
            f"{path}: row {beyond.argmax() + 1} of the answers has more cells than the "
            f"{len(names)} of the header; put quotes around any text that holds a separator"
        )
    return frame.iloc[:end].reindex(columns=range(len(names))).set_axis(names, axis=1)


def _note_short_rows(rows: Iterator[Cells], width: int, path: Path) -> None:
    short = [number for number, row in enumerate(rows, 1) if 1 < len(row) < width]
    if short:
        note(
            f"{path.name} with the ends of {len(short):,} short rows as missing, first in row "
            f"{short[0]} of the answers"
        )


def _described(rows: list[Cells]) -> str:
    texts = (" ".join(filter(None, row)) for row in rows[:4])
    shown = ", ".join(repr(text if len(text) <= 30 else text[:29] + "…") for text in texts)
    return f"{'line' if len(rows) == 1 else f'{len(rows)} lines'} {shown}"
