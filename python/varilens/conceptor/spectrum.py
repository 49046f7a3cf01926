"""A symmetric conceptor in low-rank form, and Jaeger's (2014) algebra on it."""

from dataclasses import dataclass

import numpy as np

from varilens.core.arrays import Matrix, Vector

_ZERO = 1e-12  # a smaller gain is only rounding
_PARALLEL = 1e-8  # a smaller angle is only rounding


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A symmetric d × d conceptor C, by its eigenvectors and eigenvalues.

    Attributes:
        directions: k × d, with orthonormal rows.
        gains: The k eigenvalues along them.
        rest: The eigenvalue along every direction at right angles to them.
    """

    directions: Matrix
    gains: Vector
    rest: float = 0.0

    @property
    def width(self) -> int:
        """d, the width of the rows that it acts on."""
        return self.directions.shape[1]

    def all_gains(self) -> Vector:
        """List the eigenvalues, `rest` included.

        Returns:
            d gains, largest first.
        """
        others = np.full(self.width - len(self.gains), self.rest)
        return np.sort(np.concatenate([self.gains, others]))[::-1]

    def apply(self, rows: Matrix) -> Matrix:
        """Apply C without forming it.

        Args:
            rows: … × d.

        Returns:
            rows @ C, of the same shape.
        """
        inside = rows @ self.directions.T * (self.gains - self.rest)
        return inside @ self.directions + self.rest * rows

    def inner(self, other: "Spectrum") -> float:
        """Take the inner product with another conceptor.

        Args:
            other: B, of the same width.

        Returns:
            tr(CB).
        """
        along = (self.apply(other.directions) * other.directions).sum(axis=1)
        return float(along @ (other.gains - other.rest) + other.rest * self.all_gains().sum())

    def negated(self) -> "Spectrum":
        """NOT.

        Returns:
            I − C.
        """
        return Spectrum(self.directions, 1 - self.gains, 1 - self.rest)

    def with_aperture_times(self, factor: float) -> "Spectrum":
        """Multiply the aperture.

        Args:
            factor: From 0 to infinity, both included.

        Returns:
            The same directions, with each gain g as g / (g + (1 − g) / factor²).
        """
        gains = np.append(self.gains, self.rest)
        between = (gains > 0) & (gains < 1)  # gains of 0 and 1 stay, whatever the factor
        with np.errstate(divide="ignore", over="ignore"):
            odds = (1 - gains[between]) / gains[between] / np.float64(factor) ** 2
        gains[between] = 1 / (1 + odds)
        return Spectrum(self.directions, gains[:-1], float(gains[-1]))

    def conjunction(self, other: "Spectrum", ridge: float) -> "Spectrum":
        """AND.

        Args:
            other: B, of the same width.
            ridge: Added to every gain of both first.

        Returns:
            (C⁻¹ + B⁻¹ − I)⁻¹, or its limit if either is singular.
        """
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
    _, sizes, rotation = np.linalg.svd(factor, full_matrices=False)
    gains = np.concatenate([1 / (1 + sizes**2), np.zeros(len(outside))])
    return np.vstack([rotation @ shared, outside]), gains
