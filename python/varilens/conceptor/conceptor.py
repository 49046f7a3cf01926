"""A conceptor: a soft projection onto the directions in which some rows vary."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varilens.conceptor.moments import Moments
from varilens.conceptor.spectrum import Spectrum
from varilens.core.arrays import Matrix, Vector, unit_rows
from varilens.core.basis import Basis, compose, to_trained
from varilens.core.checks import real_number
from varilens.core.errors import InputError, warn
from varilens.core.paths import PathLike
from varilens.core.rows import Rows, as_rows, check_same_place
from varilens.store.records import load_record, save_record


@dataclass(frozen=True, eq=False, repr=False)
class Conceptor:
    """C = R(R + λI)⁻¹ for a covariance R, held in low-rank form.

    It is held in the trained coordinates and shown in `basis`, so that carrying it loses nothing
    and operands in different bases combine correctly. Plain arrays given to its methods are taken
    to be in its basis. The centre of a combination is that of the operands' rows pooled.

    Attributes:
        count: The number of rows behind it.
        aperture: λ^(−1/2); None for the result of AND or OR.
    """

    spectrum: Spectrum
    trained_center: Vector
    count: int
    aperture: float | None
    basis: Basis | None = None
    model: str | None = None
    layer: int | None = None

    @classmethod
    def fit(
        cls,
        rows: Rows | ArrayLike,
        *,
        aperture: float | None = None,
        center: bool = True,
        basis: Basis | None = None,
    ) -> "Conceptor":
        """Fit to rows × d, with λ = aperture⁻², or by default tr(R)/d.

        `Rows` know their basis. For a plain array in other than the trained coordinates, give it.
        """
        return ConceptorFitter(basis).add(rows).fit(aperture=aperture, center=center)

    @classmethod
    def load(cls, path: PathLike) -> "Conceptor":
        return load_record(path, "conceptor", cls)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        save_record(path, "conceptor", self, overwrite=overwrite)

    @property
    def width(self) -> int:
        return self.spectrum.width

    @property
    def matrix(self) -> Matrix:
        """C as d × d, to act as h @ C. In an oblique basis it is not symmetric."""
        matrix = self.spectrum.apply(np.eye(self.width))
        return self.basis.carry_operator(matrix) if self.basis else matrix

    @property
    def center(self) -> Vector:
        return self.basis.carry_rows(self.trained_center) if self.basis else self.trained_center

    @property
    def gains(self) -> Vector:
        """All d eigenvalues, largest first."""
        return self.spectrum.all_gains()

    @property
    def quota(self) -> float:
        """The mean gain."""
        return float(self.gains.mean())

    @property
    def is_empty(self) -> bool:
        return not self.gains.any()

    def in_basis(self, basis: Basis) -> "Conceptor":
        """The same filter for coordinates h @ basis.matrix: M⁻¹CM."""
        total = compose(self.basis, basis)
        self._check_width(total.width)
        return replace(self, basis=total)

    def filter(self, rows: Rows | ArrayLike) -> Rows:
        """Return c + (h − c)C for each row h, in the rows' own basis."""
        given = self._own(rows)
        kept = self.trained_center + self.spectrum.apply(given.trained() - self.trained_center)
        return replace(given, values=given.basis.carry_rows(kept) if given.basis else kept)

    def gain_along(self, axes: Rows | ArrayLike) -> Vector:
        """Return aCaᵀ for each row a of `axes`, scaled to unit length."""
        directions = unit_rows(self._own(axes).trained())
        return (self.spectrum.apply(directions) * directions).sum(axis=1)

    def trace_share(self, axes: Rows | ArrayLike) -> float:
        """The share of tr(C) that lies in the span of the rows of `axes`."""
        _, sizes, span = np.linalg.svd(self._own(axes).trained(), full_matrices=False)
        span = span[sizes > 1e-10 * sizes[0]]
        return float((self.spectrum.apply(span) * span).sum() / (self.gains.sum() or 1))

    def similarity(self, other: "Conceptor") -> float:
        """tr(CB) / sqrt(tr(C²) tr(B²)), or 0 if either is empty."""
        self._check_operand(other)
        size = np.linalg.norm(self.gains) * np.linalg.norm(other.gains)
        return float(self.spectrum.inner(other.spectrum) / (size or 1))

    def scale_aperture(self, factor: float) -> "Conceptor":
        """Multiply the aperture by `factor`, which may be 0 or infinity."""
        if factor != math.inf:
            real_number(factor, "factor", 0)
        known = self.aperture and 0 < factor < math.inf
        return replace(
            self,
            spectrum=self.spectrum.with_aperture_times(factor),
            aperture=self.aperture * factor if self.aperture and known else None,
        )

    def conjunction(self, other: "Conceptor", *, ridge: float = 0) -> "Conceptor":
        """AND, also written `&`. Exact for singular conceptors, unless a `ridge` is added first."""
        result = self._conjunction(other, ridge)
        if result.is_empty:
            warn("this AND is empty: the two conceptors' ranges share no direction")
        return result

    def disjunction(self, other: "Conceptor", *, ridge: float = 0) -> "Conceptor":
        """OR, also written `|`: NOT (NOT self AND NOT other)."""
        self._check_operand(other)
        return ~(~self)._conjunction(~other, ridge)

    def __invert__(self) -> "Conceptor":
        return replace(self, spectrum=self.spectrum.negated(), aperture=None)

    def __and__(self, other: "Conceptor") -> "Conceptor":
        return self.conjunction(other)

    def __or__(self, other: "Conceptor") -> "Conceptor":
        return self.disjunction(other)

    def _conjunction(self, other: "Conceptor", ridge: float) -> "Conceptor":
        self._check_operand(other)
        count = self.count + other.count
        return Conceptor(
            self.spectrum.conjunction(other.spectrum, real_number(ridge, "ridge", 0, 1)),
            (self.count * self.trained_center + other.count * other.trained_center) / count,
            count,
            None,
            self.basis,
            self.model or other.model,
            self.layer if self.layer == other.layer else None,
        )

    def _uncentered(self) -> "Conceptor":
        """The conceptor of the same rows about the origin, with its own default λ."""
        assert self.aperture is not None
        gains = self.spectrum.gains
        spreads = np.sqrt(gains / (1 - gains)) / self.aperture
        factor = np.vstack([spreads[:, None] * self.spectrum.directions, self.trained_center])
        spectrum, aperture = _spectrum_of(factor, None)
        return replace(self, spectrum=spectrum, aperture=aperture, trained_center=0 * factor[0])

    def _own(self, rows: Rows | ArrayLike) -> Rows:
        given = as_rows(rows, None if isinstance(rows, Rows) else self.basis)
        self._check_width(given.shape[1])
        check_same_place(self, given, layers=False)
        return given

    def _check_operand(self, other: Any) -> None:
        if not isinstance(other, Conceptor):
            raise InputError(f"expected a Conceptor, not {type(other).__name__}")
        self._check_width(other.width)
        check_same_place(self, other, layers=False)

    def _check_width(self, width: int) -> None:
        if width != self.width:
            raise InputError(f"the conceptor has width {self.width}, but is used on width {width}")

    def __repr__(self) -> str:
        size = "empty" if self.is_empty else f"quota {self.quota:.3g}"
        return (
            f"Conceptor(width {self.width}, {size}, {self.count} rows, layer {self.layer}, "
            f"{self.basis or 'trained basis'})"
        )


class ConceptorFitter:
    """Accumulates batches of rows for a conceptor, in bounded memory. Fitters merge."""

    def __init__(self, basis: Basis | None = None) -> None:
        self._moments = Moments()
        self._given_basis = basis
        self._origin = Rows(np.zeros(0), basis)

    def add(self, rows: Rows | ArrayLike) -> "ConceptorFitter":
        """Take in a batch, and return this fitter."""
        given = as_rows(rows, self._given_basis)
        check_same_place(self._origin, given, layers=True)
        first = not self._moments.count
        # Fitting to the rows carried back is equation 7, without forming the metric.
        self._moments.add_rows(to_trained(given.values, given.basis))
        if first:
            self._origin = replace(given, values=np.zeros(0))
        return self

    def merge(self, other: "ConceptorFitter") -> "ConceptorFitter":
        """Take in all that another has seen, and return this fitter."""
        check_same_place(self._origin, other._origin, layers=True)
        if other._moments.count:
            if not self._moments.count:
                self._origin = other._origin
            self._moments.add(other._moments.count, other._moments.mean, other._moments.factor)
        return self

    def fit(self, *, aperture: float | None = None, center: bool = True) -> Conceptor:
        moments, origin = self._moments, self._origin
        if moments.count < 1 + center:
            raise InputError(f"a conceptor needs at least {1 + center} rows, not {moments.count}")
        factor, mean = moments.factor / math.sqrt(moments.count), moments.mean
        if not center:
            factor, mean = np.vstack([factor, mean]), np.zeros_like(mean)
        if np.linalg.norm(factor) <= 1e-13 * np.linalg.norm(mean):
            raise InputError("the rows are all identical, so there is no variation to fit")
        spectrum, aperture = _spectrum_of(factor, aperture)
        return Conceptor(
            spectrum, mean, moments.count, aperture, origin.basis, origin.model, origin.layer
        )


def _spectrum_of(factor: Matrix, aperture: float | None) -> tuple[Spectrum, float]:
    """Equation 3 for R = factorᵀ·factor, and the aperture that it used."""
    _, sizes, directions = np.linalg.svd(factor, full_matrices=False)
    kept = sizes > 1e-11 * sizes[0]
    variances = sizes[kept] ** 2
    if aperture is None:
        aperture = float(variances.sum() / factor.shape[1]) ** -0.5
    ridge = real_number(aperture, "aperture", 1e-100, 1e100) ** -2
    return Spectrum(directions[kept], variances / (variances + ridge)), float(aperture)
