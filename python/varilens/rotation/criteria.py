"""What a rotation minimises. `docs/rotation.md` gives each formula."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from varilens.core.arrays import Matrix, as_matrix
from varilens.core.checks import one_of, real_number
from varilens.core.errors import InputError

Spec = tuple[Any, ...]  # a family in cpp/rotation, and its parameters


class Criterion:
    """The base of the classes that `rotate` takes as its method."""

    _oblique: ClassVar[bool] = False  # by default
    _either_way: ClassVar[bool] = True  # whether the default may be overridden
    _normalize: ClassVar[bool] = False  # by default
    _degree: ClassVar[int] = 4  # the value scales as this power of the loadings
    _general: ClassVar[bool] = False  # whether the first column is a general factor
    _rugged: ClassVar[bool] = True  # whether local optima are common in small problems

    def _spec(self, rows: int, columns: int, oblique: bool, scale: float) -> Spec:
        """The native criterion, for loadings multiplied by `scale`."""
        raise NotImplementedError

    def _opening(self, oblique: bool) -> "Criterion | None":
        """What to rotate a wide matrix by first, if this criterion cannot take polar steps."""
        return Varimax()

    def __str__(self) -> str:
        settings = ", ".join(
            f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in vars(self).items()
            if not isinstance(value, np.ndarray)
        )
        return type(self).__name__.lower() + (f" ({settings})" if settings else "")


def _quartic(
    oblique: bool, by_row: float, by_column: float, overall: float = 0, general: bool = False
) -> Spec:
    return ("quartic", 4 if general else 1, by_row, by_column, overall, general, not oblique)


class Varimax(Criterion):
    _either_way, _normalize, _rugged = False, True, False

    def _spec(self, rows: int, columns: int, oblique: bool, scale: float) -> Spec:
        return _quartic(False, 0, 1 / rows)

    def _opening(self, oblique: bool) -> None:
        return None


class Quartimax(Varimax):
    def _spec(self, rows: int, columns: int, oblique: bool, scale: float) -> Spec:
        return _quartic(False, 0, 0)


@dataclass(frozen=True)
class Promax(Varimax):
    """Varimax, then a least-squares fit to its loadings raised to `power`.

    `variant` is "r" (stats::promax), "psych" or "spss". The criterion reported is varimax's.
    """

    power: float = 4
    variant: str = "r"
    _oblique = True

    def __post_init__(self) -> None:
        real_number(self.power, "power", 1, 32)
        one_of(self.variant, "variant", ("r", "psych", "spss"))


@dataclass(frozen=True)
class CrawfordFerguson(Criterion):
    """Row complexity and column complexity, weighted by 1 − `kappa` and `kappa`."""

    kappa: float = 0

    def __post_init__(self) -> None:
        real_number(self.kappa, "kappa", 0, 1)

    def _spec(self, rows: int, columns: int, oblique: bool, scale: float) -> Spec:
        return _quartic(oblique, 1 - self.kappa, self.kappa)


class Equamax(Criterion):
    _normalize = True

    def _spec(self, rows: int, columns: int, oblique: bool, scale: float) -> Spec:
        kappa = columns / (2 * rows)
        return _quartic(oblique, 1 - kappa, kappa)


class Parsimax(Criterion):
    _normalize = True

    def _spec(self, rows: int, columns: int, oblique: bool, scale: float) -> Spec:
        kappa = (columns - 1) / max(rows + columns - 2, 1)
        return _quartic(oblique, 1 - kappa, kappa)


@dataclass(frozen=True)
class Oblimin(Criterion):
    """Direct oblimin. `gamma` is SPSS's delta; larger values give more correlated factors."""

    gamma: float = 0
    _oblique = True

    def __post_init__(self) -> None:
        real_number(self.gamma, "gamma", -1e6, 1e6)

    def _spec(self, rows: int, columns: int, oblique: bool, scale: float) -> Spec:
        return _quartic(oblique, 1, self.gamma / rows, -self.gamma / rows)


class Quartimin(Criterion):
    _oblique = True

    def _spec(self, rows: int, columns: int, oblique: bool, scale: float) -> Spec:
        return _quartic(oblique, 1, 0)


class Biquartimin(Criterion):
    _general = True

    def _spec(self, rows: int, columns: int, oblique: bool, scale: float) -> Spec:
        return _quartic(oblique, 1, 0, general=True)

    def _opening(self, oblique: bool) -> Criterion | None:
        return self if oblique else None


@dataclass(frozen=True)
class Geomin(Criterion):
    """Each row's geometric mean of squared loadings plus `delta`."""

    delta: float = 0.01
    _oblique, _degree = True, 2

    def __post_init__(self) -> None:
        real_number(self.delta, "delta", 1e-300)

    def _spec(self, rows: int, columns: int, oblique: bool, scale: float) -> Spec:
        return (
            "geomin",
            real_number(self.delta * scale**2, "delta / a row's squared length", 1e-20, 1e6),
        )


@dataclass(frozen=True, eq=False)
class Target(Criterion):
    """The squared distance to `matrix`, whose NaN entries are left unspecified."""

    matrix: Matrix
    _degree = 2

    def __post_init__(self) -> None:
        matrix = as_matrix(self.matrix, "the target", allow_nan=True).astype(np.float64)
        if np.isnan(matrix).all():
            raise InputError("the target specifies no entry: all are NaN")
        object.__setattr__(self, "matrix", matrix)

    def _spec(self, rows: int, columns: int, oblique: bool, scale: float) -> Spec:
        if self.matrix.shape != (rows, columns):
            raise InputError(
                f"the target's shape is {self.matrix.shape} and the loadings' is {(rows, columns)}"
            )
        return ("target", self.matrix * scale)

    def _opening(self, oblique: bool) -> None:
        return None


BY_NAME: dict[str, Callable[[], Criterion]] = {
    cls.__name__.lower(): cls
    for cls in (
        Varimax,
        Quartimax,
        Equamax,
        Parsimax,
        Promax,
        Quartimin,
        Oblimin,
        Geomin,
        Biquartimin,
    )
}


def criterion_of(method: str | Criterion) -> Criterion:
    if isinstance(method, Criterion):
        return method
    name = method.lower().replace("-", "") if isinstance(method, str) else method
    return BY_NAME[one_of(name, "method", BY_NAME)]()
