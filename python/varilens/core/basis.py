"""Coordinates for the residual stream, and the metric that they bring."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from varilens.core.arrays import (
    MAX_WIDTH,
    Matrix,
    Vector,
    as_matrix,
    read_only,
    triangular_factor,
    unit_rows,
)
from varilens.core.checks import valid_seed, whole_number
from varilens.core.errors import InputError
from varilens.core.products import matmul

_SINGULAR = 1e13
_EXACT = 1e-11


class Metric(NamedTuple):
    """What a norm layer must know of its coordinates (equation 5). None means 'not needed'."""

    mean_reader: Vector | None
    ones: Vector | None
    factor: Matrix | None
    epsilon: float


@dataclass(frozen=True, eq=False, repr=False)
class Basis:
    """New coordinates h′ = h @ matrix, for any invertible matrix M.

    Row j of `inverse` is the direction of axis j. `names` may label the leading axes.
    """

    matrix: Matrix
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        matrix = as_matrix(self.matrix, "a basis").astype(np.float64)
        if matrix.shape[0] != matrix.shape[1]:
            raise InputError(
                f"a basis must be square, not {matrix.shape[0]} × {matrix.shape[1]}; "
                "Basis.from_projection completes fewer axes"
            )
        object.__setattr__(self, "matrix", read_only(matrix))
        object.__setattr__(self, "names", tuple(self.names))
        if not self.condition < _SINGULAR:
            raise InputError(
                f"the basis is singular (condition number {self.condition:.2g}): "
                "some of its axes are combinations of the others"
            )

    @classmethod
    def random(cls, width: int, *, keep_ones: bool = False, seed: int = 0) -> "Basis":
        """A uniformly random orthogonal basis; with `keep_ones`, one for which 1M = 1."""
        size = whole_number(width, "width", 1, MAX_WIDTH) - keep_ones
        q, r = np.linalg.qr(np.random.default_rng(valid_seed(seed)).normal(size=(size, size)))
        turn = q * np.sign(np.diag(r))
        if not keep_ones:
            return cls(turn)
        free = _complement(np.ones((width, 1)))
        return cls(free @ turn @ free.T + 1 / width)

    @classmethod
    def from_projection(cls, projection: ArrayLike) -> "Basis":
        """Make h @ projection (d × k) the first k coordinates, and add orthonormal others."""
        columns = as_matrix(projection, "a projection").astype(np.float64)
        if columns.shape[1] > len(columns):
            raise InputError(f"{columns.shape[1]} axes do not fit in {len(columns)} dimensions")
        return cls(np.hstack([columns, _complement(columns)]))

    @classmethod
    def from_directions(cls, directions: dict[str, ArrayLike]) -> "Basis":
        """Point the first axes along named directions, which may be correlated.

        The coordinates on them are then pattern scores: each with the others held fixed.
        """
        # `Rows` may be in another basis, and know how to leave it.
        rows = [
            np.ravel(row.trained() if hasattr(row, "trained") else row)
            for row in directions.values()
        ]
        axes = unit_rows(as_matrix(rows, "the directions").astype(np.float64))
        return cls(cls.from_projection(axes.T).inverse.T, tuple(directions))

    @property
    def width(self) -> int:
        return len(self.matrix)

    @cached_property
    def orthogonal(self) -> bool:
        return bool(np.abs(matmul(self.matrix.T, self.matrix) - np.eye(self.width)).max() < _EXACT)

    @property
    def keeps_ones(self) -> bool:
        """Whether an ordinary LayerNorm is right in these coordinates."""
        return self.orthogonal and bool(np.abs(self.matrix.sum(axis=0) - 1).max() < _EXACT)

    @cached_property
    def condition(self) -> float:
        return 1.0 if self.orthogonal else float(np.linalg.cond(self.matrix))

    @cached_property
    def inverse(self) -> Matrix:
        return read_only(np.linalg.inv(self.matrix))

    @cached_property
    def phi(self) -> Matrix:
        """The metric Φ = (MᵀM)⁻¹: the inner products of the axes."""
        return read_only(matmul(self.inverse, self.inverse.T))

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.matrix)

    def then(self, other: "Basis") -> "Basis":
        """This change of basis followed by another."""
        return Basis(other.carry_rows(self.matrix), other.names)

    def inverted(self) -> "Basis":
        """The change of basis that undoes this one."""
        return Basis(self.inverse)

    def carry_rows(self, rows: Matrix) -> Matrix:
        """Return rows @ M: states, and any weight that writes to the stream."""
        self._check_width(rows.shape[-1])
        return matmul(rows.reshape(-1, self.width), self.matrix).reshape(rows.shape)

    def carry_back(self, rows: Matrix) -> Matrix:
        """Return rows @ M⁻¹, undoing `carry_rows`."""
        self._check_width(rows.shape[-1])
        return matmul(rows.reshape(-1, self.width), self.inverse).reshape(rows.shape)

    def carry_read(self, weight: Matrix) -> Matrix:
        """Return M⁻¹ W, which reads from new coordinates what `weight` read from the old."""
        self._check_width(len(weight))
        return matmul(weight.T, self.inverse.T).T

    def carry_operator(self, operator: Matrix) -> Matrix:
        """Return M⁻¹ C M, which acts on new coordinates as `operator` does on the old."""
        return self.carry_rows(self.carry_read(operator))

    def _check_width(self, width: int) -> None:
        if width != self.width:
            raise InputError(f"the basis has {self.width} axes, but is used on width {width}")

    def __repr__(self) -> str:
        kind = "orthogonal" if self.orthogonal else f"oblique, condition {self.condition:,.0f}"
        return f"Basis({self.width} axes, {kind}, {self.fingerprint})"


def fingerprint_of(axes: Matrix) -> str:
    """The prefix stops a spreadsheet from taking it for a number."""
    return "axes-" + hashlib.sha256(np.asarray(axes, np.float64).tobytes()).hexdigest()[:12]


def _complement(columns: Matrix) -> Matrix:
    return np.linalg.qr(columns, mode="complete")[0][:, columns.shape[1] :]


# Throughout, a basis of None stands for the coordinates that a model was trained in.


def compose(first: Basis | None, second: Basis) -> Basis:
    if not isinstance(second, Basis):
        raise InputError(f"expected a Basis, not {type(second).__name__}; wrap it in Basis(...)")
    return second if first is None else first.then(second)


def to_trained(rows: Matrix, basis: Basis | None) -> Matrix:
    return rows if basis is None else basis.carry_back(rows)


def metric_of(
    basis: Basis | None, width: int, centred: bool, epsilon: float, dtype: DTypeLike
) -> Metric:
    mean_reader, ones, factor = np.full(width, 1 / width), np.ones(width), None
    if basis is not None:
        mean_reader, ones = basis.inverse @ mean_reader, ones @ basis.matrix
        if not basis.orthogonal:
            # A triangular factor of Φ, found without squaring the condition number.
            factor = np.asfortranarray(triangular_factor(basis.inverse.T).T, dtype)
    if not centred:
        return Metric(None, None, factor, epsilon)
    return Metric(mean_reader.astype(dtype), ones.astype(dtype), factor, epsilon)
