"""A matrix of loadings, with whatever row and column names it was saved with."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high

import numpy as np

from varilens.core.arrays import Matrix, as_matrix
from varilens.core.errors import InputError
from varilens.core.notes import note
from varilens.core.paths import PathLike
from varilens.readers.cells import SAMPLE, Row
from varilens.readers.matrix_layout import LABEL_HEADING, Layout, find_layout
from varilens.readers.matrix_summaries import count_factors, count_items, names_summary_column
from varilens.readers.numbers import is_fraction, is_number, is_value, numbers_of, read_number_cells
from varilens.readers.text import existing_file

Column = str | int  # its name, or its place counting from 1

_GROUPED = re.compile(r"-?[1-9]\d{0,2},\d{3}|-?\d+")  # as in 1,234 and 567


@dataclass(frozen=True, eq=False)
class NamedMatrix:
    """It has the attributes of a DataFrame that `rotate` looks for."""

    values: Matrix
    index: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None

    def __array__(self, dtype: None = None, copy: None = None) -> Matrix:
        return self.values


def read_npy(path: Path) -> Matrix:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a .npy file of plain numbers: {error}") from None


def read_matrix(
    source: PathLike,
    *,
    header: bool | None = None,
    row_names: bool | None = None,
    columns: Sequence[Column] | None = None,
    labels: Column | None = None,
    sheet: str | None = None,
    allow_missing: bool = False,
) -> NamedMatrix:
    """Read .npy, text or a workbook. The keywords settle what the file leaves open."""
    path = Path(source)
    left_out: list[str] = []
    if path.suffix.lower() == ".npy":
        if (columns, labels, sheet) != (None, None, None):
            raise InputError(f"{path} holds only numbers; leave out --columns, --labels, --sheet")
        matrix = NamedMatrix(read_npy(existing_file(path)))
    else:
        grid = read_number_cells(path, sheet)
        try:
            layout = find_layout(grid, header)
            heads = _aligned_heads(layout, grid.spaced)
            names, factors = _choose_columns(heads, layout.items, row_names, columns, labels)
            matrix, left_out = _extract(
                layout, heads, names, factors, allow_missing, as_given=columns is not None
            )
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    values = as_matrix(matrix.values, str(path), allow_nan=allow_missing)
    size = f"{len(values):,} items × {values.shape[1]:,} factors"
    note(f"{path.name}: {size}" + (f"; left out {', and '.join(left_out)}" if left_out else ""))
    return NamedMatrix(values, matrix.index, matrix.columns)


def _aligned_heads(layout: Layout, spaced: bool) -> list[str]:
    """A heading for each column, empty where it has none."""
    heads, lengths = layout.heads, [len(row.filled) for row in layout.items]
    named = max((n for n, head in enumerate(heads, 1) if head), default=0)
    width = max(named, *lengths)
    for row, length in zip(layout.items, lengths, strict=True):
        if spaced and length < width:
            raise InputError(
                f"line {row.line}: values are missing, with {length} cells for {width} columns. "
                "Print every loading (in R, cutoff = 0), or write NA in a target's blanks"
            )
    if heads and len(heads) < width:
        if median_high(lengths) <= len(heads):
            line = layout.items[lengths.index(width)].line
            raise InputError(f"line {line} has more cells than the {len(heads)} of the header")
        return [""] * (width - len(heads)) + heads  # R gives row names no heading
    return (heads + [""] * width)[:width]


def column_place(column: Column, heads: list[str]) -> int:
    wanted = str(column).strip().casefold()
    places = [n for n, head in enumerate(heads) if head.casefold() == wanted]
    if len(places) == 1 and isinstance(column, str):
        return places[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(heads):
        return int(wanted) - 1
    known = "".join(f"{head!r}, " for head in heads[:20] if head)
    raise InputError(f"no one column is {column!r}; give {known}or a place from 1 to {len(heads)}")


def _choose_columns(
    heads: list[str],
    items: list[Row],
    row_names: bool | None,
    columns: Sequence[Column] | None,
    labels: Column | None,
) -> tuple[int | None, list[int]]:
    """The place of the row names, and those of the numbers."""
    sample = [row.cells + [""] * len(heads) for row in items[:SAMPLE]]
    cells = {n: [row[n] for row in sample] for n in range(len(heads))}
    used = [n for n in cells if heads[n] or any(cells[n])]
    naming = [n for n in used if _is_text(cells[n], first=n == used[0])]
    names = column_place(labels, heads) if labels is not None else used[0] if row_names else None
    if columns is not None:
        factors = [column_place(column, heads) for column in columns]
        if len(set(factors)) < len(factors) or names in factors:
            raise InputError("a column is given twice in --columns and --labels")
    else:
        if row_names is False:
            naming = [n for n in naming if n != used[0]]
        factors = [n for n in used if n not in naming and n != names]
        while row_names is not False and len(factors) > 1:
            first, others = factors[0], [cell for n in factors[1:] for cell in cells[n]]
            unheaded = first == used[0] and not heads[first] and all(heads[n] for n in used[1:])
            if not (unheaded or _numbers_items(heads[first], cells[first], others)):
                break
            naming.append(factors.pop(0))
    if not factors:
        raise InputError("found no columns of numbers")
    if names is None and row_names is not False:
        # Of a scale's name and an item's, the item's has more different values.
        candidates = [n for n in naming if n not in factors]
        names = max(candidates, key=lambda n: len(set(cells[n])), default=None)
    return names, factors


def _is_text(cells: list[str], first: bool) -> bool:
    """Whether a column holds names. Past the first, 0.71* is a damaged number and not a name."""
    words = [cell for cell in cells if not is_value(cell)]
    names = [cell for cell in words if first or not re.match(r"\W*\d*[.,]?\d+(\W|.?$)", cell)]
    return len(names) > sum(map(is_fraction if first else is_number, cells))


def _numbers_items(head: str, cells: list[str], others: list[str]) -> bool:
    """Whether a column of numbers, to the left of the `others`, only numbers the items."""
    if LABEL_HEADING.fullmatch(head):
        return True
    if len(set(cells)) < max(len(cells), 3) or not all(map(is_number, cells)):
        return False
    own, rest = numbers_of(cells), numbers_of(others)
    whole, fractional = not any(map(is_fraction, cells)), any(map(is_fraction, others))
    counting = whole and bool((np.diff(own) == 1).all())
    if counting and fractional:
        return True
    beyond_loadings = own.min() >= 1 and not (abs(rest) > 1).any()
    if counting or beyond_loadings or (whole and fractional and own.min() >= 0):
        raise InputError(
            f"the column that begins {', '.join(cells[:3])} could be item numbers or data; "
            "say which (--row-names, --no-row-names, --columns)"
        )
    return False


def _cells(row: Row, places: list[int]) -> list[str]:
    cells = row.cells + [""] * (max(places) + 1)
    return [cells[n] for n in places]


def _extract(
    layout: Layout,
    heads: list[str],
    names: int | None,
    factors: list[int],
    allow_missing: bool,
    as_given: bool,
) -> tuple[NamedMatrix, list[str]]:
    """The loadings without their summaries, and a description of what is left out."""
    items, skipped = layout.items, layout.skipped
    if not as_given:
        factors = [n for n in factors if not names_summary_column(heads[n], heads)] or factors
    values = np.array([numbers_of(_cells(row, factors)) for row in items])
    if not as_given:
        with np.errstate(all="ignore"):
            count = count_items(values) if names is not None else len(items)
            factors = factors[: count_factors(values[:count])]
        values, items, skipped = (
            values[:count, : len(factors)],
            items[:count],
            items[count:] + skipped,
        )
    _check_cells(items, factors, values, allow_missing)

    filled = {n for row in items[:SAMPLE] for n, cell in enumerate(row.cells) if cell}
    unused = sorted(filled - {names, *factors})
    lines = [repr(_cut(str(row))) for row in sorted(skipped, key=lambda row: row.line)]
    left_out = [", ".join(_cut(heads[n]) or f"column {n + 1}" for n in unused)] if unused else []
    if lines:
        more = f" and {len(lines) - 8} more" if len(lines) > 8 else ""
        left_out.append(f"the line{'s' * (len(lines) > 1)} {', '.join(lines[:8])}{more}")
    index = None if names is None else tuple(_cells(row, [names])[0] for row in items)
    named = tuple(heads[n] for n in factors)
    return NamedMatrix(values, index, named if all(named) else None), left_out


def _cut(text: str) -> str:
    return text if len(text) <= 30 else text[:29] + "…"


def _check_cells(items: list[Row], factors: list[int], values: Matrix, allow_missing: bool) -> None:
    for row, column in np.argwhere(~np.isfinite(values)):
        cell = _cells(items[row], factors)[column]
        if not (allow_missing and is_value(cell)):
            what = f"{_cut(cell)!r} is not a number" if cell else "the value is missing"
            raise InputError(
                f"line {items[row].line}, value {column + 1}: {what}; give every loading, or "
                "choose the factors with --columns"
            )
    marks: set[str] = set()
    for item in items:
        numbers = "\0".join(_cells(item, factors))
        marks.update(mark for mark in ".," if mark in numbers and re.search(rf"\{mark}\d", numbers))
    if len(marks) > 1:
        raise InputError("some numbers have a decimal point and others a comma; use one throughout")
    cells = itertools.chain.from_iterable(_cells(item, factors) for item in items)
    if marks == {","} and all(map(_GROUPED.fullmatch, filter(None, cells))):
        raise InputError("its commas could mark decimals or thousands; save it with decimal points")
