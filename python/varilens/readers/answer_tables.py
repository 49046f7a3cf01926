"""Where the answers lie in a table: titles, a header, the respondents, then summaries."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np

from varilens.core.display import some
from varilens.core.errors import InputError
from varilens.core.notes import note
from varilens.core.paths import PathLike
from varilens.readers.cells import SAMPLE, Row, frame_of, read_spss_or_stata
from varilens.readers.matrix import read_npy
from varilens.readers.numbers import is_number, is_value, numbers_of, read_number_cells
from varilens.readers.text import SPSS_AND_STATA, existing_file

Cells = list[str]

_SUMMARY = re.compile(
    r"(grand |item )?(totals?|sums?|means?|averages?|medians?|sd|std\.? ?dev\w*|count|min|max)\W*",
    re.IGNORECASE,
)
_ALSO_NAMES = ("max", "min", "sd", "sum", "count")


def read_table(source: PathLike, header: bool | None, sheet: str | None, triangle: bool) -> Any:
    """Columns without a name are called "". With `triangle`, rows may be of any length."""
    path = existing_file(source)
    if sheet is None and path.suffix.lower() in SPSS_AND_STATA:
        return read_spss_or_stata(path)
    if sheet is None and path.suffix.lower() == ".npy":
        return read_npy(path)
    grid = read_number_cells(path, sheet)
    names, first = _find_header(grid.rows[:SAMPLE], path, header)
    rows = _without_footer(grid.rows[first:], path)
    uneven = [row for row in rows if row.width != len(names)]
    _check_widths(uneven, len(names), path, grid.spaced, triangle)
    width = max([len(names), *(row.width for row in uneven)])
    frame = frame_of(rows, width, as_text=grid.spaced or not grid.separator)
    return frame.iloc[:, : len(names)].set_axis(names, axis=1)


def _find_header(sample: list[Row], path: Path, header: bool | None) -> tuple[Cells, int]:
    """The columns' names, and the place of the first row of answers."""
    rows = [row.cells for row in sample]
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
    # Under a header, a row with words only in the columns of text is a respondent's.
    answered = [all(is_value(row[n]) for n in numeric if n < len(row)) for row in rows]
    heading = heading[:1] + [n for n in heading[1:] if not answered[n]]
    if header is not False and not heading and (header or _counts_columns(rows[first:], path)):
        heading, first = [first], first + 1
    # Above the first full row there may be respondents who answered little.
    while first and first - 1 not in heading:
        if not (_is_answers(rows[first - 1]) or (heading and answered[first - 1])):
            break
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
        above = sample[:chosen] + sample[chosen + 1 : first]
    else:
        above = sample[:first]
    if above:
        note(f"{path.name} without {_lines(above)}, above the answers")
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


def _without_footer(rows: list[Row], path: Path) -> list[Row]:
    """Less the summaries and footnotes under the answers."""
    end = len(rows)
    while end and (_is_lone_remark(rows[end - 1]) or _SUMMARY.fullmatch(_label(rows[end - 1]))):
        end -= 1
    while 0 < end < len(rows) and _is_respondent(rows[end], rows[:end]):
        end += 1
    if rows[end:]:
        note(f"{path.name} without {_lines(rows[end:])}, below the answers")
    return rows[:end]


def _label(row: Row) -> str:
    return next(filter(None, row.cells))


def _is_lone_remark(row: Row) -> bool:
    return sum(map(bool, row.cells)) == 1 and bool(re.search(r" |^\W{3,}$", _label(row)))


def _is_respondent(row: Row, above: list[Row]) -> bool:
    """Whether a row that begins like a footer is someone's: Max, or Ann Lee who gave no answers."""
    label = _label(row)
    if _is_lone_remark(row):
        place = row.cells.index(label)
        others = [one.cells[place] for one in above[-SAMPLE:] if one.width == row.width]
        return any(" " in other for other in others) and len(label) <= 2 * max(map(len, others))
    if label.lower() not in _ALSO_NAMES:
        return False
    if sum(not is_value(cell) for cell in row.cells) > 1:
        return True
    own = numbers_of(row.cells)
    given = np.flatnonzero(np.isfinite(own))
    padded = ((one.cells + [""] * row.width)[: row.width] for one in above)
    answers = np.array([numbers_of(cells)[given] for cells in padded])
    low, high = np.fmin.reduce(answers), np.fmax.reduce(answers)
    statistic = {
        "min": low,
        "max": high,
        "sum": np.nansum(answers, axis=0),
        "count": np.isfinite(answers).sum(axis=0),
        "sd": np.ma.masked_invalid(answers).std(axis=0, ddof=1).filled(np.nan),
    }[label.lower()]
    return not (len(given) and np.allclose(own[given], statistic, rtol=0.05, equal_nan=True))


def _check_widths(uneven: list[Row], width: int, path: Path, spaced: bool, triangle: bool) -> None:
    for row in uneven:
        if spaced and not triangle and any(map(is_number, row.cells)):
            raise InputError(
                f"{path}, line {row.line}, has {row.width} cells for {width} columns; where white "
                "space parts the cells, write NA for a missing one"
            )
        if row.width > width and len(row.filled) > width:
            raise InputError(
                f"{path}, line {row.line}, has more cells than the {width} of the header; put "
                "quotes around any text that holds a separator"
            )
    short = [row.line for row in uneven if 1 < row.width < width]
    if short and not triangle:
        note(
            f"{path.name} with the ends of {len(short):,} short rows as missing, first in line "
            f"{short[0]}"
        )


def _lines(rows: list[Row]) -> str:
    """By number alone, since a report must quote nothing that may be a respondent's."""
    return f"line{'s' * (len(rows) > 1)} {some([str(row.line) for row in rows])}"
