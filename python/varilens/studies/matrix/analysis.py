"""What can be said of any rotated matrix, whatever its rows are."""

from dataclasses import dataclass

import numpy as np

from varilens.core.arrays import Indices, Matrix, Vector
from varilens.rotation.bifactor import Bifactor, bifactor
from varilens.rotation.diagnostics import Correlations, correlations, general_factor_hint
from varilens.rotation.indices import RowIndices, Simplicity
from varilens.rotation.result import Rotation

EXAMPLE_PERCENTILES = (99, 90, 70, 50, 30, 10)


@dataclass(frozen=True, eq=False, repr=False)
class MatrixFindings:
    """A rotation, and its indices `before` and `after`.

    Attributes:
        primary_counts: For each axis, the rows whose largest loading is on it.
        examples: Rows at spread percentiles of top share: a fair sample, not the best cases.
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


def row_indices(rotation: Rotation) -> tuple[RowIndices, RowIndices]:
    """Before and after."""
    return RowIndices.of(rotation.loadings), RowIndices.of(rotation.loadings, rotation.transform)


def analyse_matrix(
    rotation: Rotation, before: RowIndices, after: RowIndices, preferred: Indices | None = None
) -> MatrixFindings:
    """Examples are drawn from the `preferred` rows, if there are enough."""
    axes = len(rotation.transform)
    pool = (
        preferred
        if preferred is not None and len(preferred) >= 50
        else np.arange(len(after.primary))
    )
    by_share = pool[np.argsort(after.top_share[pool], kind="stable")]
    examples = by_share[[len(pool) * percentile // 100 for percentile in EXAMPLE_PERCENTILES]]
    is_bifactor = rotation.method == "biquartimin" and axes > 1 and rotation.loadings.any()
    return MatrixFindings(
        rotation=rotation,
        before=before.summary(),
        after=after.summary(),
        top_share_before=before.top_share.astype(np.float32),
        top_share_after=after.top_share.astype(np.float32),
        primary_counts=np.bincount(after.primary[after.top_share > 0], minlength=axes),
        variance=rotation.variance,
        stability=rotation.stability,
        examples=examples,
        example_patterns=rotation.loadings[examples] @ rotation.transform,
        correlations=correlations(rotation) if rotation.oblique else None,
        bifactor=bifactor(rotation) if is_bifactor else None,
        hint=general_factor_hint(rotation),
    )
