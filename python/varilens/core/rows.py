"""States of the residual stream that know their basis, model and layer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from varilens.core.arrays import (
    Matrix,
    as_matrix,
)
from varilens.core.basis import Basis, compose, to_trained
from varilens.core.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Rows(NDArrayOperatorsMixin):
    """States of the residual stream that know their basis, model and layer.

    They act as an array. Selecting and concatenating rows keeps what they know; arithmetic gives
    a plain array.

    Args:
        values: Rows × d, or a single row of length d.
        basis: The coordinates of `values`. None is those that the model was trained in.
        model: The fingerprint of the model that they came from, if known.
        layer: The layer that they came from, if known.
    """

    values: Matrix
    basis: Basis | None = None
    model: str | None = None
    layer: int | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `values`."""
        return self.values.shape

    def trained(self) -> Matrix:
        """Carry the values back to the trained coordinates, where lengths are Euclidean.

        Returns:
            An array of the same shape.
        """
        return to_trained(self.values, self.basis)

    def in_basis(self, basis: Basis) -> "Rows":
        """Carry the rows to new coordinates.

        Args:
            basis: A change from their present coordinates.

        Returns:
            Rows of `values @ basis.matrix`, which know the whole change from the trained basis.
        """
        total = compose(self.basis, basis)
        return replace(self, values=basis.carry_rows(self.values), basis=total)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> "Rows | Matrix":
        values = self.values[index]
        whole_rows = values.ndim > 0 and values.shape[-1] == self.shape[-1]
        return replace(self, values=values) if whole_rows else values

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Matrix:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **keywords: Any) -> Any:
        return getattr(ufunc, method)(*_plain(inputs), **_plain(keywords))

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        result = function(*_plain(arguments), **_plain(keywords))
        if function in (np.concatenate, np.vstack) and result.shape[-1] == self.shape[-1]:
            if len({_origin(part) for part in arguments[0]}) > 1:
                raise InputError("rows of different bases, models or layers cannot be joined")
            return replace(self, values=result)
        return result

    def __repr__(self) -> str:
        return f"Rows(shape {self.shape}, layer {self.layer}, {self.basis or 'trained basis'})"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return value.values if isinstance(value, Rows) else value


def _origin(rows: Any) -> Sequence[Any]:
    if not isinstance(rows, Rows):
        return (None, None, None)
    return (rows.basis and rows.basis.fingerprint, rows.model, rows.layer)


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
