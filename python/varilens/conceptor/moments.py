"""The mean and covariance of rows that arrive in batches."""

import math
from typing import Self

import numpy as np

from varilens.core.arrays import Matrix, Vector, triangular_factor
from varilens.core.errors import InputError


class Moments:
    """Accumulates the count and mean of rows of width d, and a factor F of their scatter FᵀF.

    F has at most 2d rows. Batches are centred before they are merged, so a large mean costs no
    accuracy.
    """

    def __init__(self) -> None:
        self.count = 0
        self._mean: Vector = np.zeros(0)
        self._factor: Matrix = np.zeros((0, 0))

    def add(self, rows: Matrix) -> Self:
        """Take in a batch, rows × d."""
        if len(rows):
            mean = rows.mean(axis=0, dtype=np.float64)
            self._pool(len(rows), mean, rows - mean)
        return self

    def merge(self, other: "Moments") -> Self:
        """Take in all that another has seen, leaving it as it is."""
        if other.count:
            self._pool(other.count, other._mean, other._factor)
        return self

    def finish(self) -> tuple[Vector, Matrix]:
        """The mean, of length d, and a matrix G of d columns for which GᵀG is the covariance."""
        if not self.count:
            raise InputError("there are no rows to take the mean of")
        return self._mean, self._factor / math.sqrt(self.count)

    def _pool(self, count: int, mean: Vector, factor: Matrix) -> None:
        if self.count:
            if len(mean) != len(self._mean):
                raise InputError(f"rows of width {len(mean)} cannot join width {len(self._mean)}")
            # The pooled scatter is that within each part, plus that between their means.
            total, gap = self.count + count, mean - self._mean
            between = gap * np.sqrt(self.count * count / total)
            factor = np.vstack([self._factor, factor, between])
            count, mean = total, self._mean + gap * count / total
        if len(factor) > 2 * len(mean):
            factor = triangular_factor(factor)
        self.count, self._mean, self._factor = count, mean, factor
