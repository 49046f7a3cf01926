"""The states of a class of texts, summed up by their mean and covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import DTypeLike

from varilens.conceptor.conceptor import Conceptor
from varilens.conceptor.spectrum import Spectrum
from varilens.core.arrays import Matrix, Vector
from varilens.core.errors import InputError
from varilens.core.products import gram
from varilens.core.rows import Rows, check_same_place

_RIDGE_IN_MEAN_VARIANCES = 1 / 0.09  # a wider aperture lets in what the two classes share


@dataclass(frozen=True, eq=False, repr=False)
class ClassMoments:
    """Many states of width d, in the trained coordinates.

    Attributes:
        count: How many there were.
        mean: Of length d.
        triangle: The lower triangle of their covariance, row by row.
        model: The fingerprint of their model, if known; likewise `layer`.
    """

    count: int
    mean: Vector
    triangle: Vector
    model: str | None
    layer: int | None

    @property
    def covariance(self) -> Matrix:
        """d × d, in float64. It divides by `count`."""
        lower = np.zeros((len(self.mean),) * 2)
        lower[_below_diagonal(len(lower))] = self.triangle
        return lower + np.tril(lower, -1).T


def moments_of(rows: Rows) -> ClassMoments:
    states = rows.trained()
    mean = states.mean(axis=0, dtype=np.float64)
    scatter = gram((states - mean).astype(states.dtype))[_below_diagonal(len(mean))]
    return ClassMoments(len(states), mean, scatter / len(states), rows.model, rows.layer)


def pooled(classes: Sequence[ClassMoments]) -> ClassMoments:
    """The moments of all their states together."""
    return reduce(_pool, classes)


def rounded(moments: ClassMoments, dtype: DTypeLike) -> ClassMoments:
    """For storing: the covariance is no more precise than the states were."""
    return replace(moments, triangle=moments.triangle.astype(dtype))


def contrasting_conceptors(
    first: ClassMoments, second: ClassMoments
) -> tuple[Conceptor, Conceptor]:
    """Each class's uncentred conceptor, at one aperture so that they can be subtracted."""
    both = pooled([first, second])
    mean_variance = float(np.trace(both.covariance)) / len(both.mean)
    if mean_variance <= 1e-26 * (both.mean @ both.mean):
        raise InputError("the rows are all identical, so there is no variation to fit")
    ridge = _RIDGE_IN_MEAN_VARIANCES * mean_variance
    return _uncentred(first, ridge), _uncentred(second, ridge)


def _uncentred(moments: ClassMoments, ridge: float) -> Conceptor:
    energies, vectors = np.linalg.eigh(moments.covariance + np.outer(moments.mean, moments.mean))
    # Beyond as many as there were states, they are only rounding.
    energies, directions = energies[::-1][: moments.count], vectors.T[::-1][: moments.count]
    kept = energies > 0
    spectrum = Spectrum(directions[kept], energies[kept] / (energies[kept] + ridge))
    origin = np.zeros_like(moments.mean)
    return Conceptor(
        spectrum, origin, moments.count, ridge**-0.5, None, moments.model, moments.layer
    )


def _pool(first: ClassMoments, second: ClassMoments) -> ClassMoments:
    check_same_place(first, second, layers=True)
    if len(first.mean) != len(second.mean):
        raise InputError(f"rows of width {len(second.mean)} cannot join width {len(first.mean)}")
    count, gap = first.count + second.count, second.mean - first.mean
    share = np.float64(second.count / count)
    within = (1 - share) * first.triangle + share * second.triangle
    between = share * (1 - share) * np.outer(gap, gap)[_below_diagonal(len(gap))]
    layer = second.layer if first.layer is None else first.layer
    return ClassMoments(
        count, first.mean + share * gap, within + between, first.model or second.model, layer
    )


def _below_diagonal(width: int) -> Matrix:
    return np.tri(width, dtype=bool)
