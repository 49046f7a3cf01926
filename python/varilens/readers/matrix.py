"""A matrix of numbers, with whatever row and column names it was saved with."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from varilens.core.arrays import Matrix, as_matrix
from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.readers.text import Line, existing_file, read_text, split_cells

_SAMPLE = 60
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_MISSING = {"", "na", "nan", "n/a", "#n/a", ".", "null", "none"}
_GROUPED = re.compile(r"-?[1-9]\d{0,2},\d{3}|-?\d+")  # as in 1,234 and 567
_SUMMARY_ROW = re.compile(
    r"(grand )?total|sum|ss.loadings|eigenvalues?|(proportion|cumulative).var"
)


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
    allow_missing: bool = False,
) -> NamedMatrix:
    """Read .npy or delimited text. `header` and `row_names` settle what the file leaves open."""
    path = existing_file(source)
    if path.suffix.lower() == ".npy":
        return NamedMatrix(as_matrix(read_npy(path), str(path), allow_nan=allow_missing))
    lines = ["" if line.startswith("# ") else line for line in read_text(path).split("\n")]
    try:
        matrix = _parse(lines, header, row_names, allow_missing)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    as_matrix(matrix.values, str(path), allow_nan=allow_missing)
    return matrix


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _is_value(cell: str) -> bool:
    return _is_number(cell) or cell.lower() in _MISSING


def _sample(lines: list[str], separator: str) -> list[Line]:
    return list(itertools.islice(split_cells(lines, separator), _SAMPLE))


def _separator(lines: list[str]) -> str:
    def rows_of_numbers(separator: str) -> tuple[int, int]:
        rows = [cells[1:] for _, cells in _sample(lines, separator)]
        numeric = [cells for cells in rows if any(map(_is_number, cells))]
        return sum(all(map(_is_value, cells[1:])) for cells in numeric), len(numeric)

    # On a tie the comma comes last, as it may be a decimal mark.
    return max("\t;| ,", key=rows_of_numbers)


def _parse(
    lines: list[str], header: bool | None, row_names: bool | None, allow_missing: bool
) -> NamedMatrix:
    separator = _separator(lines)
    sample = _sample(lines, separator)
    # Titles and headers have no numbers, unless a header counts the columns.
    start = next((n for n, (_, cells) in enumerate(sample) if _is_data(cells, sample)), None)
    if start is None:
        raise InputError("found no rows of numbers")
    margin = min(next(n for n, cell in enumerate(cells) if cell) for _, cells in sample[start:])
    if header is None:
        header = _counts_columns(sample[start][1][margin:], sample[start + 1 :])
        if header:
            start += 1
    elif header and (
        start == 0 or _counts_columns(sample[start][1][margin:], sample[start + 1 :], True)
    ):
        start += 1
    body = [cells[margin:] for _, cells in sample[start:]]
    numbers = [cell for cells in body for cell in cells if _is_number(cell)]
    if "," in "".join(numbers) and all(map(_GROUPED.fullmatch, numbers)):
        raise InputError("its commas could mark decimals or thousands; save it with decimal points")
    if not body:
        raise InputError("found a header but no rows of numbers")
    width = max(map(len, body))
    above = (cells if any(cells[:margin]) else cells[margin:] for _, cells in sample[:start][::-1])
    # The header is the nearest row above with a different name for each column.
    heads = next((cells for cells in above if len(set(cells)) == len(cells) >= width - 1), [])
    if allow_missing:
        width = max(width, len(heads))
    if row_names is None:
        row_names = _has_row_names([cells[0] for cells in body], body, heads, width)
    name_cells = 1 if row_names else 0
    columns = width - name_cells
    if len(heads) > width:
        raise InputError(f"the header has {len(heads)} cells and the rows below it have {width}")

    names, rows = [], []
    marks: set[str] = set()
    for number, cells in itertools.islice(split_cells(lines, separator), start, None):
        if any(cells[:margin]) or len(cells) > margin + width:
            raise InputError(f"line {number} has more cells than the {width} of the first rows")
        if row_names:
            names.append(cells[margin])
        cells = cells[margin + name_cells :]
        rows.append(_numbers(cells + [""] * (columns - len(cells)), number, allow_missing, marks))
    if len(marks) > 1:
        raise InputError("some numbers have a decimal point and others a comma; use one throughout")
    if names and _SUMMARY_ROW.fullmatch(names[-1].lower().rstrip(":")):
        raise InputError(
            f"the last row, {names[-1]!r}, looks like a summary of the rest; delete it"
        )
    labels = tuple(heads[-columns:]) if len(heads) >= columns > 0 else None
    return NamedMatrix(np.array(rows), tuple(names) or None, labels)


def _is_data(cells: list[str], sample: list[Line]) -> bool:
    """Whether a row holds numbers. A damaged one counts, so that it is reported and not skipped."""
    numbers = [cell for cell in cells if _is_number(cell)]
    filled = [cell for cell in cells if cell]
    if len(filled) == len(numbers):
        return True
    typical = sorted(len(row) for _, row in sample)[len(sample) // 2]
    fractional = any(not cell.isdigit() for cell in numbers)
    return len(cells) >= typical and (
        fractional or 2 * len(numbers) > len(filled) or _is_gaps(cells)
    )


def _is_gaps(cells: list[str]) -> bool:
    return len(cells) > 1 and all(map(_is_value, cells[1:]))


def _counts_columns(cells: list[str], below: list[Line], sure: bool = False) -> bool:
    """Whether a row such as 0,1,2 is a header: pandas and SPSS number their columns."""
    labelled = not (cells[0] and _is_value(cells[0]))
    counts = cells[1:] if labelled else cells
    if not any(counts == [str(n + base) for n in range(len(counts))] for base in (0, 1)):
        return False
    fractional = any(_is_number(c) and not c.lstrip("-").isdigit() for _, row in below for c in row)
    if sure or not cells[0] or (len(counts) > 2 and fractional):
        return True
    raise InputError(
        f"the row {' '.join(cells)!r} could be a header or data; say which (--header, --no-header)"
    )


def _has_row_names(first: list[str], body: list[list[str]], heads: list[str], width: int) -> bool:
    words = sum(not _is_value(cell) for cell in first)
    fractions = sum(_is_number(cell) and not cell.isdigit() for cell in first)
    if words > fractions or (heads and not heads[0]) or (width > 2 and len(heads) == width - 1):
        return True
    others_whole = all(c.lstrip("-").isdigit() or not _is_number(c) for row in body for c in row)
    if width == 1 or len(set(first)) < max(len(first), 3) or not all(map(str.isdigit, first)):
        return False
    if others_whole and first[:3] not in (["0", "1", "2"], ["1", "2", "3"]):
        return False
    if not others_whole and all(int(b) - int(a) == 1 for a, b in itertools.pairwise(first)):
        return True
    raise InputError(
        "the first column could be row numbers or data; say which (--row-names, --no-row-names)"
    )


def _numbers(cells: list[str], line: int, allow_missing: bool, marks: set[str]) -> Matrix:
    """Convert one row, noting in `marks` the decimal marks that it uses."""
    joined = "\n".join(cells)
    marks.update(mark for mark in ".," if mark in joined and re.search(rf"\{mark}\d", joined))
    plain = joined.replace(",", ".").replace("−", "-").split("\n")
    try:
        row = np.array(plain, dtype=np.float64)
        if np.isfinite(row).all() and "_" not in joined and len(plain) == len(cells):
            return row
    except ValueError:
        pass  # the slow way below names the cell
    for column, cell in enumerate(cells, 1):
        if not (_is_number(cell) or (allow_missing and _is_value(cell))):
            what = f"{cell[:40]!r} is not a number" if cell else "the value is missing"
            cure = " (only the first column may hold names)" if cell[:1].isalpha() else ""
            raise InputError(f"line {line}, value {column}: {what}{cure}")
    return np.array([float(p) if _is_number(p) else np.nan for p in plain])
