"""The mean and covariance of rows that arrive in batches."""

import numpy as np

from varilens.core.arrays import Matrix, Vector, triangular_factor
from varilens.core.errors import InputError


class Moments:
    """Keeps a factor F of the scatter matrix FᵀF, with no more rows than it has seen or needs.

    Batches are centred before they are merged, so a large mean costs no accuracy.
    """

    def __init__(self) -> None:
        self.count = 0
        self.mean: Vector = np.zeros(0)
        self.factor: Matrix = np.zeros((0, 0))

    def add_rows(self, rows: Matrix) -> None:
        mean = rows.mean(axis=0, dtype=np.float64)
        self.add(len(rows), mean, rows - mean)

    def add(self, count: int, mean: Vector, factor: Matrix) -> None:
        if self.count:
            if len(mean) != len(self.mean):
                raise InputError(f"rows of width {len(mean)} cannot join width {len(self.mean)}")
            total, gap = self.count + count, mean - self.mean
            factor = np.vstack([self.factor, factor, gap * np.sqrt(self.count * count / total)])
            count, mean = total, self.mean + gap * count / total
        tall = len(factor) > 2 * len(mean)
        self.count, self.mean = count, mean
        self.factor = triangular_factor(factor) if tall else factor
