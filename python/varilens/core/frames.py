"""Axes that a stream can be read on and moved along, whichever study found them."""

from dataclasses import dataclass

import numpy as np

from varilens.core.arrays import Matrix, Vector
from varilens.core.basis import Basis
from varilens.core.errors import InputError
from varilens.core.products import matmul

TRAINED = "the trained basis"


def basis_name(basis: Basis | None) -> str:
    return TRAINED if basis is None else f"the basis {basis.fingerprint}"


@dataclass(frozen=True, eq=False)
class Frame:
    """k axes of a stream of width d, in the trained coordinates and in float64.

    Scores are in standard deviations from the mean. `directions @ projection` is the identity, so
    a move along one direction changes one score. With k = d, h = mean + scores @ directions.
    """

    mean: Vector
    projection: Matrix  # d × k
    directions: Matrix  # k × d
    layer: int
    model: str | None  # the fingerprint, if it is known
    only_basis: str | None = None  # the `basis_name` that the model must have, if any

    def scores(self, states: Matrix) -> Matrix:
        """n × k, for n × d states in the trained coordinates."""
        return matmul(states - self.mean, self.projection)

    def axis(self, number: int) -> "Axis":
        direction, reader = self.directions[number], self.projection[:, number]
        return Axis(number, self.mean, reader, direction, self.layer, self.model, self.only_basis)


@dataclass(frozen=True, eq=False)
class Axis:
    """One axis of a lens, layer or table, to steer along. Its vectors are of length d.

    Attributes:
        number: From 0.
        mean: A state h scores (h − mean) @ reader, in the trained coordinates.
        direction: One standard deviation along the axis.
        layer: The layer that it reads.
        model: The fingerprint of its model, if known.
        only_basis: A phrase that names the basis which that model must be in, if any.
    """

    number: int
    mean: Vector
    reader: Vector
    direction: Vector
    layer: int
    model: str | None
    only_basis: str | None

    def __repr__(self) -> str:
        return f"<axis {self.number} of layer {self.layer}>"


def check_owner(axes: Frame | Axis, model: str | None, basis: Basis | None, width: int) -> None:
    """Refuse a model that the axes do not belong to. Its fingerprint may be unknown."""
    if width != len(axes.mean) or (model and axes.model and model != axes.model):
        raise InputError(
            f"these axes belong to another model or revision ({axes.model or 'unknown'}, of "
            f"width {len(axes.mean)}) than this one ({model or 'unknown'}, of width {width}); "
            "load the one that they were found in, or find this one's axes"
        )
    if axes.only_basis not in (None, basis_name(basis)):
        raise InputError(
            f"this lens was fitted to the model in {axes.only_basis}, and this model is in "
            f"{basis_name(basis)}; use the model that it was fitted to"
        )


def scaled_frame(
    mean: Vector, projection: Matrix, spread: Vector, layer: int, model: str | None
) -> Frame:
    """For d × k axes along which states have these standard deviations."""
    scaled = projection / np.where(spread > 0, spread, 1)
    return Frame(mean, np.asfortranarray(scaled, float), np.linalg.pinv(scaled), layer, model)
