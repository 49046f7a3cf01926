"""What a rotation minimises. `docs/rotation.md` gives each formula."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, Literal, get_args

import numpy as np

from varilens.core.arrays import Matrix, as_matrix
from varilens.core.checks import one_of, real_number
from varilens.core.errors import InputError
from varilens.native.structures import GeominOffset, NativeCriterion, QuarticWeights, TargetMatrix
from varilens.rotation.labels import Labels, labels_of, order_by_label, unless_default

MethodName = Literal[
    "varimax",
    "quartimax",
    "equamax",
    "parsimax",
    "promax",
    "quartimin",
    "oblimin",
    "geomin",
    "biquartimin",
]
PromaxVariant = Literal["r", "psych", "spss"]


class Criterion:
    """The base of the classes that `rotate` takes as its method."""

    _oblique_by_default: ClassVar[bool] = False
    _caller_chooses_oblique: ClassVar[bool] = True  # false if only the default makes sense
    _normalize_by_default: ClassVar[bool] = False
    _has_general_factor: ClassVar[bool] = False  # if so, the first column stays first
    _has_many_optima: ClassVar[bool] = True  # if so, small problems get more starts by default
    _scaling_power: ClassVar[int] = 4  # loadings times c give the value times c to this power

    def _to_native(self, rows: int, columns: int, oblique: bool, scale: float) -> NativeCriterion:
        """This criterion for the kernels, on rows × columns loadings multiplied by `scale`."""
        raise NotImplementedError

    def _warm_up(self, oblique: bool) -> "Criterion | None":
        """What to rotate a wide matrix by first, orthogonally; None to start from the identity.

        Most criteria are searched in short steps, which from the identity end in a poor optimum.
        Varimax takes long steps, and so gives them a better start.
        """
        return Varimax()

    def __str__(self) -> str:
        settings = ", ".join(
            f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in vars(self).items()
            if not isinstance(value, np.ndarray)
        )
        return type(self).__name__.lower() + (f" ({settings})" if settings else "")


Method = MethodName | Criterion


class Varimax(Criterion):
    """The variance of the squared loadings within each column, negated."""

    _caller_chooses_oblique = False
    _normalize_by_default = True
    _has_many_optima = False

    def _to_native(self, rows: int, columns: int, oblique: bool, scale: float) -> NativeCriterion:
        return QuarticWeights(orthogonal=True, by_column=1 / rows)

    def _warm_up(self, oblique: bool) -> None:
        return None


class Quartimax(Varimax):
    """The sum of the loadings' fourth powers, negated."""

    def _to_native(self, rows: int, columns: int, oblique: bool, scale: float) -> NativeCriterion:
        return QuarticWeights(orthogonal=True)


@dataclass(frozen=True)
class Promax(Varimax):
    """Varimax, then a least-squares fit to its loadings raised to a power.

    The criterion that the result reports is varimax's.

    Args:
        power: From 1 to 32. Larger values give more correlated factors.
        variant: Whose promax to match: "r" (stats::promax), "psych" or "spss".
    """

    power: float = 4
    variant: PromaxVariant = "r"
    _oblique_by_default = True

    def __post_init__(self) -> None:
        real_number(self.power, "power", 1, 32)
        one_of(self.variant, "variant", get_args(PromaxVariant))


@dataclass(frozen=True)
class CrawfordFerguson(Criterion):
    """A weighted sum of the rows' complexity and the columns'. Orthogonal by default.

    Args:
        kappa: The columns' weight, from 0 to 1. The rows' is 1 − kappa.
    """

    kappa: float = 0

    def __post_init__(self) -> None:
        real_number(self.kappa, "kappa", 0, 1)

    def _to_native(self, rows: int, columns: int, oblique: bool, scale: float) -> NativeCriterion:
        return QuarticWeights(orthogonal=not oblique, by_row=1 - self.kappa, by_column=self.kappa)


class Equamax(Criterion):
    """Crawford–Ferguson with kappa = columns / (2 rows)."""

    _normalize_by_default = True

    def _to_native(self, rows: int, columns: int, oblique: bool, scale: float) -> NativeCriterion:
        kappa = columns / (2 * rows)
        return QuarticWeights(orthogonal=not oblique, by_row=1 - kappa, by_column=kappa)


class Parsimax(Criterion):
    """Crawford–Ferguson with kappa = (columns − 1) / (rows + columns − 2)."""

    _normalize_by_default = True

    def _to_native(self, rows: int, columns: int, oblique: bool, scale: float) -> NativeCriterion:
        kappa = (columns - 1) / max(rows + columns - 2, 1)
        return QuarticWeights(orthogonal=not oblique, by_row=1 - kappa, by_column=kappa)


@dataclass(frozen=True)
class Oblimin(Criterion):
    """Direct oblimin. Oblique by default.

    Args:
        gamma: SPSS's delta. Larger values give more correlated factors, and 0 is quartimin.
    """

    gamma: float = 0
    _oblique_by_default = True

    def __post_init__(self) -> None:
        real_number(self.gamma, "gamma", -1e6, 1e6)

    def _to_native(self, rows: int, columns: int, oblique: bool, scale: float) -> NativeCriterion:
        return QuarticWeights(
            orthogonal=not oblique,
            by_row=1,
            by_column=self.gamma / rows,
            overall=-self.gamma / rows,
        )


class Quartimin(Criterion):
    """The products of squared loadings that share a row: oblimin with gamma = 0."""

    _oblique_by_default = True

    def _to_native(self, rows: int, columns: int, oblique: bool, scale: float) -> NativeCriterion:
        return QuarticWeights(orthogonal=not oblique, by_row=1)


class Biquartimin(Criterion):
    """Quartimin on every column but the first, which is left free to be a general factor."""

    _has_general_factor = True

    def _to_native(self, rows: int, columns: int, oblique: bool, scale: float) -> NativeCriterion:
        return QuarticWeights(orthogonal=not oblique, by_row=1, weight=4, general=True)

    def _warm_up(self, oblique: bool) -> Criterion | None:
        return self if oblique else None


@dataclass(frozen=True)
class Geomin(Criterion):
    """The sum of each row's geometric mean of squared loadings. Oblique by default.

    Args:
        delta: Added to each squared loading, so that one zero does not cancel a whole row.
    """

    delta: float = 0.01
    _oblique_by_default = True
    _scaling_power = 2

    def __post_init__(self) -> None:
        real_number(self.delta, "delta", 1e-300)

    def _to_native(self, rows: int, columns: int, oblique: bool, scale: float) -> NativeCriterion:
        return GeominOffset(
            real_number(self.delta * scale**2, "delta / a row's squared length", 1e-20, 1e6),
        )


@dataclass(frozen=True, eq=False)
class Target(Criterion):
    """The squared distance to a given pattern. Orthogonal by default.

    Args:
        matrix: Rows × factors, like the loadings. NaN leaves an entry unspecified. A DataFrame's
            rows are matched to labelled loadings by name, and its columns name the factors.
    """

    matrix: Matrix
    _row_names: Labels = field(default=None, init=False, repr=False)
    _factor_names: Labels = field(default=None, init=False, repr=False)
    _scaling_power = 2

    def __post_init__(self) -> None:
        matrix = as_matrix(self.matrix, "the target", allow_nan=True).astype(np.float64)
        if np.isnan(matrix).all():
            raise InputError("the target specifies no entry: all are NaN")
        object.__setattr__(self, "_row_names", labels_of(self.matrix, "index"))
        object.__setattr__(self, "_factor_names", unless_default(labels_of(self.matrix, "columns")))
        object.__setattr__(self, "matrix", matrix)

    def __str__(self) -> str:
        return "target"

    def _in_order_of(self, row_names: Labels) -> "Target":
        order = order_by_label(self._row_names, row_names, "the target's rows", "the loadings'")
        return Target(self.matrix[order])

    def _to_native(self, rows: int, columns: int, oblique: bool, scale: float) -> NativeCriterion:
        if self.matrix.shape != (rows, columns):
            raise InputError(
                f"the target's shape is {self.matrix.shape} and the loadings' is {(rows, columns)}"
            )
        return TargetMatrix(self.matrix * scale)

    def _warm_up(self, oblique: bool) -> None:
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
    """The criterion that `method` is or names. Case and hyphens do not count: "Bi-Quartimin"."""
    if isinstance(method, Criterion):
        return method
    name = method.lower().replace("-", "") if isinstance(method, str) else method
    return BY_NAME[one_of(name, "method", BY_NAME)]()


def is_oblique(criterion: Criterion, asked: bool | None = None) -> bool:
    """Whether factors may correlate: as asked, or else by the criterion's default."""
    if asked is None or bool(asked) == criterion._oblique_by_default:
        return criterion._oblique_by_default
    if criterion._caller_chooses_oblique:
        return bool(asked)
    if criterion._oblique_by_default:
        raise InputError("promax is always oblique; its orthogonal stage is varimax")
    raise InputError(
        f"{criterion} is always orthogonal; CrawfordFerguson with kappa 1/rows (varimax) "
        "or 0 (quartimax) is its oblique counterpart"
    )


def native_criterion(
    criterion: Criterion, loadings: Matrix, oblique: bool, scale: float = 1
) -> NativeCriterion:
    """The criterion as the kernels take it, for `loadings` multiplied by `scale`."""
    rows, columns = loadings.shape
    return criterion._to_native(rows, columns, oblique, scale)
