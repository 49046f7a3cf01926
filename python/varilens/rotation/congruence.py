"""Tucker's congruence between the columns of two solutions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from varilens.core.arrays import Indices, Matrix, Vector, as_matrix, reciprocal
from varilens.core.errors import InputError
from varilens.core.products import matmul


@dataclass(frozen=True, eq=False)
class Match:
    """A pairing of columns: `second[:, order] * signs` lines up with `first`.

    Attributes:
        order: For each column of `first`, the index of its partner in `second`.
        signs: For each column of `first`, 1 or −1.
        congruence: For each column of `first`, Tucker's congruence with its partner, from 0 to 1.
    """

    order: Indices
    signs: Vector
    congruence: Vector


def match_columns(first: ArrayLike, second: ArrayLike) -> Match:
    """Pair the columns of two loading matrices so that their total congruence is greatest.

    Args:
        first: Rows × factors.
        second: Rows × factors, for the same rows.

    Returns:
        The order, signs and congruences, each with one entry for each factor.

    Example:
        >>> match = vl.match_columns([[1, 0], [0, 1]], [[0, 2], [-3, 0]])
        >>> match.order.tolist(), match.signs.tolist()
        ([1, 0], [1.0, -1.0])
    """
    a, b = (as_matrix(side, "a solution").astype(np.float64) for side in (first, second))
    if a.shape != b.shape:
        raise InputError(f"the two solutions differ in shape: {a.shape} and {b.shape}")
    return match_products(matmul(a.T, b), (a * a).sum(axis=0), (b * b).sum(axis=0))


def match_products(cross: Matrix, first_squares: Vector, second_squares: Vector) -> Match:
    """As `match_columns`, from firstᵀ·second and each side's column sums of squares."""
    from scipy.optimize import linear_sum_assignment

    congruence = cross * reciprocal(np.sqrt(np.abs(np.outer(first_squares, second_squares))))
    rows, order = linear_sum_assignment(-np.abs(congruence))
    matched = congruence[rows, order]
    return Match(order, np.where(matched < 0, -1.0, 1.0), np.abs(matched))
