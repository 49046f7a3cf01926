"""Checks of single arguments. Each returns the value, or raises an error that names the cause."""

import math
import numbers
from collections.abc import Collection
from typing import Any, TypeVar, cast

import numpy as np

from varilens.core.errors import InputError

Choice = TypeVar("Choice", bound=str)


def whole_number(value: Any, name: str, low: int, high: int) -> int:
    is_whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if not (is_whole and low <= value <= high):
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
    return int(value)


def real_number(value: Any, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    if not (isinstance(value, numbers.Real) and math.isfinite(value)):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if not low <= float(value) <= high:
        raise InputError(f"{name} must be from {low:g} to {high:g}, not {value!r}")
    return float(value)


def valid_seed(seed: Any) -> int:
    return whole_number(seed, "seed", 0, 2**63 - 1)


def one_of(value: object, name: str, choices: Collection[Choice]) -> Choice:
    """The value, narrowed to the type of the choices, such as a `Literal`."""
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"{name} must be one of {', '.join(choices)}; not {value!r}")
    return cast(Choice, value)
