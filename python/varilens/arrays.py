"""Array conventions, and the checks that every entry point shares. Vectors are rows."""

import math
import numbers
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from varilens.errors import InputError

Matrix = NDArray[Any]  # float32 or float64
Vector = NDArray[Any]
Indices = NDArray[Any]

MAX_WIDTH = 16_384
_BLOCK_ENTRIES = 1 << 21


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices that keep the temporaries of work on a tall matrix to a few megabytes."""
    size = max(_BLOCK_ENTRIES // width, 256)
    return (slice(first, min(first + size, rows)) for first in range(0, rows, size))


def as_matrix(values: ArrayLike, what: str, *, allow_nan: bool = False) -> Matrix:
    """Return a finite float32 or float64 matrix with contiguous rows, copying only if need be."""
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        if array.ndim != 2 or array.size == 0:
            raise ValueError(f"its shape is {array.shape}")
        matrix = np.require(
            array, np.float32 if array.dtype == np.float32 else np.float64, ["C", "A"]
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a non-empty matrix of real numbers: {error}") from None
    if matrix.shape[1] > MAX_WIDTH:
        raise InputError(
            f"{what} has {matrix.shape[1]:,} columns and the limit is {MAX_WIDTH:,}; "
            "is it transposed?"
        )
    for block in row_blocks(*matrix.shape):
        good = ~np.isinf(matrix[block]) if allow_nan else np.isfinite(matrix[block])
        if not good.all():
            row, column = np.argwhere(~good)[0] + (block.start, 0)
            raise InputError(
                f"{what} has {matrix[row, column]} at row {row}, column {column} "
                "(counting from 0); every entry must be a finite number"
            )
    return matrix


def row_lengths(matrix: Matrix) -> Vector:
    return np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64))


def reciprocal(values: Vector) -> Vector:
    """One over each value, and zero for zero: an empty row stays empty."""
    return 1 / np.where(values == 0, np.inf, values)


def unit_rows(matrix: Matrix, out: Matrix | None = None) -> Matrix:
    scale = reciprocal(row_lengths(matrix)).astype(matrix.dtype)
    return np.multiply(matrix, scale[:, None], out=out)


def triangular_factor(matrix: Matrix) -> Matrix:
    """An upper triangular R with RᵀR = matrixᵀ·matrix."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def read_only(array: Matrix) -> Matrix:
    view = array.view()
    view.flags.writeable = False
    return view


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


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"{name} must be one of {', '.join(choices)}; not {value!r}")
    return value


def require_memory(size: float, job: str) -> None:
    """Refuse, before it starts, a job that needs `size` more bytes than are free."""
    if size < 1e8:
        return
    import psutil

    free = psutil.virtual_memory().available
    if size > free:
        raise InputError(
            f"{job} needs about {size / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free"
        )
