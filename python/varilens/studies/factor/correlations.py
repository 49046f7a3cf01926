"""The items' correlations, from answers (respondents × p) with NaN where they are missing."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from varilens.core.arrays import Matrix, Vector, row_blocks
from varilens.core.errors import InputError
from varilens.studies.factor.polychoric import polychoric

CorrelationKind = Literal["pearson", "polychoric"]


class Sample(NamedTuple):
    correlations: Matrix  # p × p
    pairs: Matrix  # p × p: how many respondents answered both
    precision: Matrix  # p × p: one over each correlation's variance, were the items independent
    means: Vector
    spreads: Vector


def correlate(answers: Matrix, items: Sequence[str], kind: CorrelationKind) -> Sample:
    """Each pair of items is correlated over the respondents who answered both."""
    width = len(items)
    blocks = list(row_blocks(*answers.shape))
    # Shifting by a typical answer keeps the sums of squares from cancelling.
    shift = np.array([_typical(column) for column in answers.T])
    # Entry (i, j) is over the rows that have item j: of 1, of item i, and of its square.
    pairs, sums, squares, products = np.zeros((4, width, width))
    for block in blocks:
        shifted = answers[block] - shift
        absent = np.isnan(shifted)
        if absent.any():
            shifted[absent] = 0
            given = (~absent).astype(np.float64)
            pairs += given.T @ given
            sums += shifted.T @ given
            squares += np.square(shifted).T @ given
        else:
            pairs += len(shifted)
            sums += shifted.sum(axis=0)[:, None]
            squares += np.einsum("ij,ij->j", shifted, shifted)[:, None]
        products += shifted.T @ shifted

    _require(pairs >= 3, items, "were answered by fewer than 3 of the same respondents")
    variation = squares - sums**2 / pairs
    _require(variation > 1e-12 * squares, items, "do not both vary among those who answered both")
    means = shift + sums.diagonal() / pairs.diagonal()
    spreads = np.sqrt(variation.diagonal() / (pairs.diagonal() - 1))
    pearson = (products - sums * sums.T / pairs) / np.sqrt(variation * variation.T)
    np.fill_diagonal(pearson, 1)
    if kind == "pearson":
        return Sample(pearson, pairs, pairs, means, spreads)
    correlations, information = polychoric(answers, items, pearson)
    return Sample(correlations, pairs, pairs * np.outer(information, information), means, spreads)


def typical_count(counts: Matrix) -> float:
    """The harmonic mean over pairs of different items."""
    return float(1 / np.mean(1 / counts[np.triu_indices(len(counts), 1)]))


def as_correlations(covariances: Matrix) -> Matrix:
    spreads = np.sqrt(covariances.diagonal())
    correlations = covariances / np.outer(spreads, spreads)
    np.fill_diagonal(correlations, 1)
    return correlations


def random_products(rng: np.random.Generator, items: int, observations: int) -> Matrix:
    """XᵀX for centred standard normal answers X, by Bartlett's decomposition, without X."""
    rank = min(items, observations - 1)
    root = np.tril(rng.normal(size=(items, rank)), -1)
    np.fill_diagonal(root[:rank], np.sqrt(rng.chisquare(observations - 1 - np.arange(rank))))
    return root @ root.T


def _typical(column: Vector) -> float:
    opening = column[:1000][~np.isnan(column[:1000])]
    return float(np.median(opening) if len(opening) else np.nan_to_num(np.fmin.reduce(column)))


def _require(holds: Matrix, items: Sequence[str], problem: str) -> None:
    if not holds.all():
        alone = np.flatnonzero(~holds.diagonal())
        if len(alone):
            raise InputError(
                f"{items[alone[0]]} has fewer than 3 answers, or only one value, among the "
                "respondents that are used; --exclude it"
            )
        first, second = np.argwhere(~holds)[0]
        raise InputError(
            f"{items[first]} and {items[second]} {problem}, so they have no correlation; "
            "--exclude one"
        )
