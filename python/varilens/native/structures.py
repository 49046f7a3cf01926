"""What the rotation kernels take and return. `bindings/rotation.cpp` reads each field by name."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

# "keep_ones" is the orthogonal transforms that leave the all-ones row fixed.
Family = Literal["orthogonal", "oblique", "keep_ones"]
Stop = Literal["gradient", "plateau", "precision", "limit", "interrupted"]


class QuarticWeights(NamedTuple):
    """The criterion weight/4 · [by_row Σr² − Σs² + by_column Σc² + overall (Σc)²].

    Here s is the squared loadings (rows × factors), r its row sums and c its column sums.
    """

    orthogonal: bool  # if so, the kernel skips the part of the gradient that only stretches rows
    by_row: float = 0
    by_column: float = 0
    overall: float = 0
    weight: float = 1
    general: bool = False  # whether to leave out the first column, as a general factor


class GeominOffset(NamedTuple):
    """The sum over rows of the geometric mean of the squared loadings plus `delta`."""

    delta: float
    general: bool = False  # as in QuarticWeights


class EntropyOffset(NamedTuple):
    """The criterion −½ Σ s (ln s + offset), with s the squared loadings."""

    offset: float


class LpPower(NamedTuple):
    """The criterion weight · Σ (s + epsilon)^(power/2), with s the squared loadings."""

    power: float
    epsilon: float
    weight: float


class TargetMatrix(NamedTuple):
    """The criterion Σ [weights · (loadings − goal)]². Both are rows × factors, in float64."""

    goal: NDArray[Any]
    weights: NDArray[Any]


NativeCriterion = QuarticWeights | GeominOffset | EntropyOffset | LpPower | TargetMatrix


class Evaluation(NamedTuple):
    """What `rotate_by` needs of a criterion at loadings L, where its gradient is G."""

    value: float
    cross: NDArray[Any]  # LᵀG, factors × factors
    stiffness: NDArray[Any]  # for each column, roughly the curvature met in rotating it


class Rules(NamedTuple):
    """When the search from one start ends."""

    gradient: float  # stop when the scale-free gradient norm is this small
    plateau: float  # or when `window` steps gain less than this many median stiffnesses; 0 is off
    window: int
    exploring_steps: int  # the first polar steps, during which only a standstill is a plateau
    max_steps: int


class Plan(NamedTuple):
    """Which transforms to search, and from where."""

    family: Family
    large: bool  # whether to search in low precision first
    rules: Rules
    starts: int = 1
    seed: int = 0
    first_start: NDArray[Any] | None = None  # factors × factors, float64; None is the identity
    nudge: bool = True  # whether to move the first start a little, off any saddle


@dataclass(slots=True, eq=False)
class Solution:
    """Where the search from one start ended."""

    transform: NDArray[Any]  # factors × factors
    value: float
    gradient_norm: float
    stop: Stop
    history: NDArray[Any]  # the best value so far, at the start and after each step
    cubes: NDArray[Any]  # each rotated column's sum of cubes, which decides its sign


# Each start's solution, and the exception, if any, that cut the search short.
Outcome = tuple[list[Solution], BaseException | None]
