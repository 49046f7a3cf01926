"""Judging one column of answers: its numbers, or why it is not an item."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from varilens.core.arrays import Vector
from varilens.core.errors import InputError
from varilens.readers.numbers import is_number, is_value, numbers_of
from varilens.readers.records import column_key

MOST_CATEGORIES = 12  # of an ordinal item

_IDENTIFIER = re.compile(
    r"(row|case|record|obs(ervation)?|subj(ect)?|participant|respondent|response|person|student"
    r"|patient|user|worker|collector|session|serial)s?(id|no|nr|num(ber)?|code)?"
    r"|[pus]?id|uuid|index|no|nr|#|unnamed:0|prolificp?id"
)
# What Qualtrics, SurveyMonkey and LimeSurvey record beside the answers.
_BOOKKEEPING = re.compile(
    r"status|progress|finished|duration(\(?inseconds\)?)?|location(latitude|longitude)|ipaddress"
    r"|(start|end|recorded|submit)date|timestamp|datestamp|lastpage|seed|externalreference"
    r"|qrecaptchascore"
)
_USUAL_CODES = (-9999, -999, -99, -98, -97, -88, -77, -9, -8, -1, 9, 77, 88, 97, 98, 99, 999, 9999)


def named_as_no_item(name: str) -> str | None:
    key = column_key(name)
    if _IDENTIFIER.fullmatch(key) or re.search(r"[\W_](?i:id)$|[a-z]I[Dd]$", name):
        return "identifiers"
    return "the survey tool's records" if _BOOKKEEPING.fullmatch(key) else None


def numbers_rows(values: Vector) -> bool:
    """Whether a column only numbers the rows: distinct whole numbers, rising or without gaps."""
    if len(values) < MOST_CATEGORIES or not (values[:50] == values[:50].round()).all():
        return False
    if len(np.unique(values[:50])) < len(values[:50]) or len(np.unique(values)) < len(values):
        return False
    return bool((np.diff(values) > 0).all() or np.ptp(values) == len(values) - 1)


def as_numbers(column: Any, name: str, codes: Sequence[str]) -> tuple[Vector, int] | None:
    """The answers with NaN for missing ones, and how many `codes` marked. None for text."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        levels = column.cat.categories
        if not pd.api.types.is_numeric_dtype(levels) and not all(map(is_number, map(str, levels))):
            marked = [level for level in levels if str(level).casefold() in codes]
            ranks = column.cat.remove_categories(marked).cat.codes.to_numpy()
            return np.where(ranks < 0, np.nan, ranks + 1.0), int(column.isin(marked).sum())
    if column.dtype.kind in "mMc":
        return None
    if column.dtype.kind in "biuf":
        values, coded = column.to_numpy(np.float64, na_value=np.nan), 0
    elif parsed := _parsed(column, name, codes):
        values, coded = parsed
    else:
        return None
    if np.isinf(values).any():
        raise InputError(f"{name} is infinite in row {np.isinf(values).argmax() + 1}; correct it")
    if numeric_codes := [code for code in codes if is_number(code)]:
        is_code = np.isin(values, numbers_of(numeric_codes))
        values, coded = np.where(is_code, np.nan, values), coded + int(is_code.sum())
    return values, coded


def _parsed(column: Any, name: str, codes: Sequence[str]) -> tuple[Vector, int] | None:
    places, distinct = pd.factorize(column)
    cells = [str(cell).strip() for cell in distinct] + [""]  # place −1 is a missing cell
    truth = {"true": "1", "false": "0"}
    values = numbers_of([truth.get(cell.lower(), cell) for cell in cells])
    is_code = np.array([cell.casefold() in codes for cell in cells])
    is_word = np.isnan(values) & ~is_code & ~np.array([*map(is_value, cells)])
    words = is_word[places]
    if words.any():
        if words.sum() >= np.isfinite(values[places]).sum():
            return None
        row = words.argmax()
        raise InputError(
            f"{name} holds numbers, but also {cells[places[row]][:40]!r} in row {row + 1}; if that "
            "marks a missing answer, give it in --missing-codes, or else --exclude the column"
        )
    with_comma = [cell for cell in cells if "," in cell and is_number(cell)]
    if with_comma and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in with_comma):
        raise InputError(
            f"the commas in {name}, as in {with_comma[0]}, could mark decimals or thousands; "
            "save it with decimal points and no thousands marks"
        )
    return np.where(is_code, np.nan, values)[places], int(is_code[places].sum())


def suspected_code(values: Vector, low: float, high: float) -> float | None:
    """A usual code for a missing answer, if one lies well apart from the column's other values."""
    for extreme in {low, high}.intersection(_USUAL_CODES):
        others = values[(values != extreme) & ~np.isnan(values)]
        gap = np.abs(others - extreme).min()
        if gap >= 2 and (gap > np.ptp(others) / 2 or np.ptp(others) < MOST_CATEGORIES):
            return extreme
    return None
