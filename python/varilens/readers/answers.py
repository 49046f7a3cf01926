"""Respondents × items, or a correlation matrix, from a file, a DataFrame or an array."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varilens.core.arrays import Matrix
from varilens.core.display import some
from varilens.core.errors import InputError
from varilens.core.memory import require_memory
from varilens.core.notes import note
from varilens.readers import answer_columns
from varilens.readers.answer_tables import read_table
from varilens.readers.matrix import Column, column_place
from varilens.readers.records import plain_value
from varilens.rotation.labels import labels_of, unless_default

MAX_ITEMS = 5_000
_ROUNDING = 0.0051  # of a correlation printed to two places


@dataclass(frozen=True, eq=False)
class Answers:
    source: str
    values: Matrix  # respondents × items, with NaN where missing
    items: tuple[str, ...]
    respondents: tuple[str, ...] | None  # the first identifier, or a DataFrame's index
    cautions: list[str]


@dataclass(frozen=True)
class Choices:
    """What the user has said of the table. `study_factors` describes each."""

    columns: Sequence[Column] | None
    exclude: Sequence[Column] | None
    missing_codes: Sequence[float | str] | None
    header: bool | None
    sheet: str | None


def read_answers(data: Any, choices: Choices) -> Answers:
    source, frame, names = _table(data, choices, triangle=False)
    codes = [plain_value(code).casefold() for code in _as_list(choices.missing_codes)]
    places = _chosen(names, choices)
    if len(frame) < 3:
        raise InputError(f"{source} has {len(frame)} rows of answers, and at least 3 are needed")
    require_memory(8 * len(frame) * len(places), "reading the answers")

    values = np.empty((len(frame), len(places)), order="F")
    items: list[str] = []
    left_out: dict[str, list[str]] = {}
    ranges, coded = [], 0
    respondents = unless_default(labels_of(data, "index"))
    # R and pandas leave the row names' column, and no other, without a heading.
    has_corner = [name == "" for name in frame.columns[:2]] == [True, False]
    for place in places:
        name, column = names[place], frame.iloc[:, place]
        reason = None
        if choices.columns is None:
            is_row_names = place == 0 and has_corner and column.is_unique
            reason = "identifiers" if is_row_names else answer_columns.named_as_no_item(name)
        found = None if reason else answer_columns.as_numbers(column, name, codes)
        if found:
            low, high = np.fmin.reduce(found[0]), np.fmax.reduce(found[0])
            if not low < high:
                reason = "empty" if np.isnan(low) else "constant"
            elif choices.columns is None and answer_columns.numbers_rows(found[0]):
                reason = "identifiers"
        if found and not reason:
            values[:, len(items)], coded = found[0], coded + found[1]
            items.append(name)
            ranges.append((low, high))
            continue
        if reason is None and choices.columns is not None:
            raise InputError(f"{name} holds text, not numbers; export numeric values")
        if reason == "identifiers" or (reason is None and place == 0 and column.is_unique):
            respondents = respondents or tuple(map(plain_value, column.fillna("")))
        if reason != "empty" or frame.columns[place] != "":
            left_out.setdefault(reason or "text", []).append(
                name if frame.columns[place] != "" else f"column {place + 1}"
            )

    omitted = "; ".join(f"{reason}: {some(names, 12)}" for reason, names in left_out.items())
    omitted = f"; left out {omitted}" if omitted else ""
    if len(items) < 3:
        raise InputError(
            f"{source} has {len(items)} columns of numbers that vary, and at least 3 are needed"
            f"{omitted}. If the answers are words such as 'Agree', export numeric values"
        )
    values = values[:, : len(items)]
    if _is_correlations(values):
        raise InputError(
            f"{source} looks like a correlation or covariance matrix; give the number of "
            "respondents as --observations"
        )
    marked = f", with {coded:,} answers coded as missing" if codes else ""
    note(f"{source}: {len(values):,} rows × {len(items):,} items{marked}{omitted}")
    cautions = [] if choices.missing_codes is not None else _codes_caution(values, items, ranges)
    cautions += [] if choices.columns is not None or cautions else _scale_caution(items, ranges)
    return Answers(source, values, _distinct(items, source), respondents, cautions)


def read_correlations(data: Any, choices: Choices) -> Answers:
    """A square matrix, or either of its triangles. The result's `values` are symmetric."""
    source, frame, names = _table(data, choices, triangle=True)
    if choices.missing_codes is not None:
        raise InputError("missing codes are for raw answers; leave out --observations or them")
    columns = [answer_columns.as_numbers(frame.iloc[:, n], names[n], []) for n in range(len(names))]
    size = len(frame)
    numeric = [
        n
        for n, found in enumerate(columns)
        if found and (frame.columns[n] != "" or np.isfinite(found[0]).any())
    ]
    if len(numeric) == size + 1 and frame.columns[numeric[0]] == "":
        del numeric[0]  # the rows' numbers
    if len(numeric) != size:
        raise InputError(
            f"--observations is for a correlation matrix, but {source} has {size:,} rows and "
            f"{len(numeric):,} columns of numbers; for raw answers, leave it out"
        )
    matrix = np.column_stack([found[0] for n in numeric if (found := columns[n])])
    items = [names[n] for n in numeric]
    if columns[0] is None and not any(frame.columns):
        items = list(map(plain_value, frame.iloc[:, 0]))
    matrix = _symmetric(matrix, items, source)
    kept = _chosen(items, choices)
    if len(kept) < 3:
        raise InputError(f"{source} has {len(kept)} items, and at least 3 are needed")
    kind = "correlations" if np.allclose(matrix.diagonal(), 1) else "covariances"
    note(f"{source}: the {kind} of {len(kept):,} items")
    items = [items[n] for n in kept]
    return Answers(source, matrix[np.ix_(kept, kept)], _distinct(items, source), None, [])


def _table(data: Any, choices: Choices, triangle: bool) -> tuple[str, Any, list[str]]:
    """The source's name, its cells, and a name for every column."""
    source = "the data"
    if isinstance(data, str | os.PathLike):
        source, data = Path(data).name, read_table(data, choices.header, choices.sheet, triangle)
    elif (choices.header, choices.sheet) != (None, None):
        raise InputError("header and sheet are for files; leave them out")
    if not isinstance(data, pd.DataFrame):
        try:
            if np.ndim(data) != 2:
                raise ValueError(f"its shape is {np.shape(data)}")
            data = pd.DataFrame(data, copy=False)
        except (TypeError, ValueError) as error:
            raise InputError(f"the data must be a table of respondents × items: {error}") from None
        data.columns = [""] * data.shape[1]
    names = [plain_value(name) or f"V{n}" for n, name in enumerate(data.columns, 1)]
    return source, data, names


def _as_list(given: Any) -> list[Any]:
    return [] if given is None else [given] if np.isscalar(given) else list(given)


def _chosen(names: list[str], choices: Choices) -> list[int]:
    def places(wanted: Sequence[Column] | None) -> list[int]:
        found: list[int] = []
        for column in _as_list(wanted):
            is_span = column not in names and re.fullmatch(r"[^:]+:[^:]+", str(column))
            ends = [
                column_place(end, names)
                for end in (str(column).split(":") if is_span else [column])
            ]
            found += range(min(ends), max(ends) + 1)
        return found

    kept = range(len(names)) if choices.columns is None else places(choices.columns)
    excluded = set(places(choices.exclude))
    chosen = [place for place in dict.fromkeys(kept) if place not in excluded]
    if len(chosen) > MAX_ITEMS:
        raise InputError(
            f"there are {len(chosen):,} columns and the limit is {MAX_ITEMS:,}; each row must be "
            "a respondent, and each column an item"
        )
    return chosen


def _distinct(items: list[str], source: str) -> tuple[str, ...]:
    if repeated := [name for name, count in Counter(items).items() if count > 1]:
        raise InputError(f"{source} has several columns called {some(repeated)}; rename them")
    return tuple(items)


def _is_correlations(values: Matrix) -> bool:
    rows, columns = values.shape
    if not 0 <= rows - columns <= 2:  # a triangle's shortest columns have been left out as constant
        return False
    is_within_one = not (np.abs(values) > 1).any() and bool((values % 1 > 0).any())
    return is_within_one or not (np.abs(values[:columns] - values[:columns].T) > _ROUNDING).any()


def _symmetric(matrix: Matrix, items: list[str], source: str) -> Matrix:
    whole = np.where(np.isnan(matrix), matrix.T, matrix)
    if np.isnan(whole.diagonal()).all():
        np.fill_diagonal(whole, 1)
    with np.errstate(invalid="ignore"):
        units = np.sqrt(np.outer(whole.diagonal(), whole.diagonal()))
    problems = {
        "is missing": np.isnan(whole),
        "is not positive": np.diag(whole.diagonal() <= 0),
        "differs from its mirror image": np.abs(whole - whole.T) > _ROUNDING * units,
        "is a correlation beyond ±1": np.abs(whole) > (1 + 1e-9) * units,
    }
    for problem, where in problems.items():
        if where.any():
            row, column = np.argwhere(where)[0]
            raise InputError(
                f"{source} is not a correlation matrix: the entry for {items[row]} and "
                f"{items[column]} {problem}; for raw answers, leave out --observations"
            )
    return (whole + whole.T) / 2


def _codes_caution(
    values: Matrix, items: list[str], ranges: list[tuple[float, float]]
) -> list[str]:
    codes = [answer_columns.suspected_code(values[:, n], *ends) for n, ends in enumerate(ranges)]
    suspects = [item for item, code in zip(items, codes, strict=True) if code is not None]
    if not suspects:
        return []
    shown = ",".join(f"{code:g}" for code in sorted({code for code in codes if code is not None}))
    return [
        f"{shown} lies far from the other answers to {some(suspects)}, and was used as an answer; "
        f"if it marks a missing one, give --missing-codes={shown}"
    ]


def _scale_caution(items: list[str], ranges: list[tuple[float, float]]) -> list[str]:
    """Where most columns share a rating scale, the others are often such things as age."""
    (low, high), count = Counter(ranges).most_common(1)[0]
    if 3 * count < 2 * len(items) or high - low >= answer_columns.MOST_CATEGORIES:
        return []
    odd = [
        f"{item} ({least:g} to {most:g})"
        for item, (least, most) in zip(items, ranges, strict=True)
        if least < low or most > high or 2 * (most - least) < high - low
    ]
    if not odd:
        return []
    return [
        f"most items run from {low:g} to {high:g}, but not {some(odd)}; they were analysed too, so "
        "--exclude any that are not items"
    ]
