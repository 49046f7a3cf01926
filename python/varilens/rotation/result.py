"""A rotated solution, and what follows from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from varilens.core.arrays import Matrix, Vector, read_only, row_blocks, row_lengths
from varilens.core.basis import Basis
from varilens.core.products import gram, matmul
from varilens.rotation.congruence import match_products
from varilens.rotation.printing import loadings_table

STOPS = {
    "gradient": "the gradient vanished",
    "plateau": "the criterion levelled off",
    "precision": "no step could lower the criterion",
    "limit": "it reached max_iter",
    "interrupted": "it was interrupted",
}


@dataclass(frozen=True)
class Optimum:
    """A value of the criterion, and how many starts ended at it."""

    criterion: float
    count: int


@dataclass(frozen=True, eq=False, repr=False)
class Rotation:
    """The result of `rotate`: pattern = loadings @ transform.

    Columns are sorted by variance explained and signed so that their cubes have a positive sum.
    A general factor stays first, and a target fixes order and signs.

    Attributes:
        loadings: The input. One of over a million entries is shared with the caller, not copied.
        criterion: The minimised value, on Kaiser-normalised rows if `normalize` is true.
        stop: The rule that ended the search: gradient, plateau, precision, limit or interrupted.
        gradient_norm: Relative to the criterion's curvature, and so free of scale.
        history: The criterion at the start and after each step, in the search's precision.
        optima: What the starts found, best first.
        solutions: Each start's transform, best first, before any promax step.
    """

    loadings: Matrix
    transform: Matrix
    method: str
    oblique: bool
    normalize: bool
    criterion: float
    converged: bool
    stop: str
    gradient_norm: float
    history: Vector
    optima: tuple[Optimum, ...]
    solutions: Matrix
    row_names: tuple[str, ...] | None = None
    column_names: tuple[str, ...] | None = None

    @property
    def iterations(self) -> int:
        return len(self.history) - 1

    @cached_property
    def basis(self) -> Basis:
        return Basis(self.transform)

    @cached_property
    def phi(self) -> Matrix:
        """The factors' correlations."""
        return factor_correlations(self.transform, self.oblique)

    @cached_property
    def pattern(self) -> Matrix:
        return self._times(self.transform)

    @cached_property
    def structure(self) -> Matrix:
        """The pattern times Φ: each row's inner product with each factor."""
        return self._times(np.linalg.inv(self.transform).T) if self.oblique else self.pattern

    @cached_property
    def communalities(self) -> Vector:
        return row_lengths(self.loadings) ** 2

    @cached_property
    def variance(self) -> Vector:
        """Each factor's variance explained, allowing for Φ. It sums to the communalities' sum."""
        return variance_explained(self._gram, self.transform, self.oblique)

    @cached_property
    def stability(self) -> Vector | None:
        """Each axis's mean Tucker congruence with its match in the other starts, if any."""
        best, *others = self.solutions
        if not others:
            return None
        left = matmul(best.T, self._gram)
        squares = (left * best.T).sum(axis=1)
        matches = (
            match_products(matmul(left, other), squares, (matmul(self._gram, other) * other).sum(0))
            for other in others
        )
        return np.mean([match.congruence for match in matches], axis=0)

    @cached_property
    def _gram(self) -> Matrix:
        return gram(self.loadings)

    def _blocks(self, matrix: Matrix) -> Iterator[tuple[slice, Matrix]]:
        for block in row_blocks(*self.loadings.shape):
            yield block, matmul(self.loadings[block], matrix)

    def _times(self, matrix: Matrix) -> Matrix:
        result = np.empty(self.loadings.shape)
        for block, product in self._blocks(matrix):
            result[block] = product
        return read_only(result)

    def describe(self) -> str:
        """The method and how it ended, in one line."""
        starts = len(self.solutions)
        return (
            f"{self.method}, {'oblique' if self.oblique else 'orthogonal'}, "
            f"{'with' if self.normalize else 'without'} Kaiser normalisation; "
            f"criterion {self.criterion:.7g}; "
            f"{'converged' if self.converged else 'NOT converged'} after {self.iterations} steps "
            f"({STOPS[self.stop]}, gradient norm {self.gradient_norm:.1e})"
            + (f"; {self.optima[0].count} of {starts} starts found this optimum" * (starts > 1))
        )

    def table(self, cutoff: float = 0.1) -> str:
        """The loadings as R prints them, with those under `cutoff` left blank."""
        return loadings_table(self, cutoff)

    def __str__(self) -> str:
        return f"{self.describe()}\n\n{self.table()}"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))  # for notebooks

    def __repr__(self) -> str:
        return "Rotation({} × {}: {})".format(*self.loadings.shape, self.describe())


def factor_correlations(transform: Matrix, oblique: bool) -> Matrix:
    if not oblique:
        return np.eye(len(transform))
    axes = np.linalg.inv(transform)
    return axes @ axes.T


def variance_explained(cross_products: Matrix, transform: Matrix, oblique: bool) -> Vector:
    """The column sums of pattern × structure, from the input's Gram matrix."""
    dual = np.linalg.inv(transform).T if oblique else transform
    return (matmul(cross_products, transform) * dual).sum(axis=0)
