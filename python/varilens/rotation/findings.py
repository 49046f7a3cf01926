"""The findings that the studies of a matrix and of a token table share."""

from dataclasses import dataclass
from typing import Any

from varilens.core.arrays import Indices, Matrix, Vector
from varilens.rotation.bifactor import Bifactor
from varilens.rotation.diagnostics import Correlations
from varilens.rotation.indices import Simplicity
from varilens.rotation.result import Rotation

EXAMPLE_PERCENTILES = (99, 90, 70, 50, 30, 10)


@dataclass(frozen=True, eq=False, repr=False)
class MatrixFindings:
    """A rotation of p rows to k axes, and how simple it is.

    Attributes:
        rotation: The solution.
        before: The indices of the input; `after` has the solution's.
        top_share_before: Each row's top share, of length p; likewise `top_share_after`.
        primary_counts: For each axis, how many rows have their largest loading on it.
        variance: Each axis's variance explained.
        stability: Each axis's congruence with its match in the other starts; None with one start.
        examples: Six rows at spread percentiles of top share: a fair sample, not the best cases.
        example_patterns: Their rotated loadings, 6 × k.
        correlations: A summary of Φ, if the rotation is oblique.
        bifactor: A summary of the general factor, for a bifactor method with three or more axes.
        hint: A sentence of advice, if the solution may hide a general factor or is arbitrary.
    """

    rotation: Rotation
    before: Simplicity
    after: Simplicity
    top_share_before: Vector
    top_share_after: Vector
    primary_counts: Indices
    variance: Vector
    stability: Vector | None
    examples: Indices
    example_patterns: Matrix
    correlations: Correlations | None
    bifactor: Bifactor | None
    hint: str | None


def search_summary(rotation: Rotation) -> dict[str, Any]:
    return {
        "method": rotation.method,
        "oblique": rotation.oblique,
        "normalize": rotation.normalize,
        "criterion": rotation.criterion,
        "converged": rotation.converged,
        "stop": rotation.stop,
        "gradient_norm": rotation.gradient_norm,
        "iterations": rotation.iterations,
        "optima": rotation.optima,
    }
