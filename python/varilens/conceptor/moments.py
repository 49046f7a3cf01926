"""The mean and covariance of rows that arrive in batches."""

from typing import Any

import numpy as np

from varilens.arrays import Matrix, Vector, as_matrix, triangular_factor
from varilens.basis import Basis, Rows
from varilens.errors import InputError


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


def as_rows(rows: Any, basis: Basis | None = None) -> Rows:
    """Checked rows. A plain array is taken to be in `basis`."""
    if not isinstance(rows, Rows):
        return Rows(_checked(rows), basis)
    if basis is not None and basis.fingerprint != (rows.basis and rows.basis.fingerprint):
        raise InputError("these rows already know their basis, and it is not the one given")
    return Rows(_checked(rows.values), rows.basis, rows.model, rows.layer)


def _checked(values: Any) -> Matrix:
    if hasattr(values, "detach"):  # a PyTorch tensor, on any device and of any precision
        values = values.detach().cpu().double().numpy()
    single = isinstance(values, np.ndarray) and values.ndim == 1
    return as_matrix(values[None] if single else values, "the rows")


def check_same_place(first: Any, second: Any, *, layers: bool) -> None:
    """Refuse to mix two things that are known to come from different models, or layers."""
    if first.model and second.model and first.model != second.model:
        raise InputError(
            f"these come from different models ({first.model} and {second.model}), "
            "whose coordinates have nothing to do with each other"
        )
    if layers and None not in (first.layer, second.layer) and first.layer != second.layer:
        raise InputError(f"rows of layers {first.layer} and {second.layer} cannot be pooled")
