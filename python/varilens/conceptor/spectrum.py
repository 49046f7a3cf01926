"""A symmetric conceptor in low-rank form, and Jaeger's (2014) algebra on it."""

from dataclasses import dataclass

import numpy as np

from varilens.core.arrays import Matrix, Vector

_ZERO = 1e-12  # a gain that is rounding
_PARALLEL = 1e-8  # an angle that is rounding


@dataclass(frozen=True, eq=False)
class Spectrum:
    """`gains` along the orthonormal rows of `directions`, and `rest` along all others."""

    directions: Matrix
    gains: Vector
    rest: float = 0.0

    @property
    def width(self) -> int:
        return self.directions.shape[1]

    def all_gains(self) -> Vector:
        others = np.full(self.width - len(self.gains), self.rest)
        return np.sort(np.concatenate([self.gains, others]))[::-1]

    def apply(self, rows: Matrix) -> Matrix:
        """rows @ C."""
        inside = rows @ self.directions.T * (self.gains - self.rest)
        return inside @ self.directions + self.rest * rows

    def inner(self, other: "Spectrum") -> float:
        """tr(CB)."""
        along = (self.apply(other.directions) * other.directions).sum(axis=1)
        return float(along @ (other.gains - other.rest) + other.rest * self.all_gains().sum())

    def negated(self) -> "Spectrum":
        return Spectrum(self.directions, 1 - self.gains, 1 - self.rest)

    def with_aperture_times(self, factor: float) -> "Spectrum":
        gains = np.append(self.gains, self.rest)
        between = (gains > 0) & (gains < 1)  # the ends stay put, even in the limits
        with np.errstate(divide="ignore", over="ignore"):
            odds = (1 - gains[between]) / gains[between] / np.float64(factor) ** 2
        gains[between] = 1 / (1 + odds)
        return Spectrum(self.directions, gains[:-1], float(gains[-1]))

    def conjunction(self, other: "Spectrum", ridge: float) -> "Spectrum":
        # Outside the span of both sets of directions each is a scalar, so solve within it.
        span = _row_space(np.vstack([self.directions, other.directions]))[0]
        inner, gains = _dense_and(self.apply(span) @ span.T, other.apply(span) @ span.T, ridge)
        rest = _dense_and(np.array([[self.rest]]), np.array([[other.rest]]), ridge)[1].sum()
        return Spectrum(inner @ span, gains, float(rest))


def _row_space(rows: Matrix) -> tuple[Matrix, Matrix]:
    """Orthonormal rows for the span of `rows`, and for its complement if they are not wide."""
    _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
    rank = int((sizes > _PARALLEL).sum())
    return directions[:rank], directions[rank:]


def _dense_and(first: Matrix, second: Matrix, ridge: float) -> tuple[Matrix, Vector]:
    """The eigenvectors (as rows) and gains of W(Wᵀ(C⁺ + B⁺ − I)W)⁻¹Wᵀ."""
    size = len(first)
    nulls, odds = [np.zeros((size, size))], []
    for matrix in (first, second):
        gains, vectors = np.linalg.eigh(matrix)
        gains = np.where(gains > _ZERO, np.minimum(gains, 1), 0) + ridge
        nulls.append(vectors.T[gains == 0])
        kept = gains > 0
        odds.append(vectors.T[kept] * np.sqrt(np.maximum(1 / gains[kept] - 1, 0))[:, None])
    outside, shared = _row_space(np.vstack(nulls))
    # On the shared range C⁺ + B⁺ − I is I + FᵀF. The SVD of F keeps small gains accurate.
    factor = np.vstack([*odds, np.zeros((1, size))]) @ shared.T
    _, sizes, turn = np.linalg.svd(factor, full_matrices=False)
    gains = np.concatenate([1 / (1 + sizes**2), np.zeros(len(outside))])
    return np.vstack([turn @ shared, outside]), gains
