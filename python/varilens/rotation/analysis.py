"""The indices and diagnoses of a rotated matrix."""

import numpy as np

from varilens.core.arrays import Indices
from varilens.rotation.bifactor import bifactor
from varilens.rotation.diagnostics import (
    correlations,
    general_factor_hint,
    has_general_factor,
    undetermined,
)
from varilens.rotation.findings import EXAMPLE_PERCENTILES, MatrixFindings
from varilens.rotation.indices import RowIndices
from varilens.rotation.result import Rotation

_FEWEST_PREFERRED = 50


def row_indices(rotation: Rotation) -> tuple[RowIndices, RowIndices]:
    """Each row's indices before the rotation, and after it."""
    return RowIndices.of(rotation.loadings), RowIndices.of(rotation.loadings, rotation.transform)


def analyse_matrix(
    rotation: Rotation, before: RowIndices, after: RowIndices, preferred: Indices | None = None
) -> MatrixFindings:
    """Summarise a rotation. Its examples come from the `preferred` rows, if there are enough."""
    axes = len(rotation.transform)
    pool = np.arange(len(after.primary))
    if preferred is not None and len(preferred) >= _FEWEST_PREFERRED:
        pool = preferred
    by_share = pool[np.argsort(after.top_share[pool], kind="stable")]
    examples = by_share[[len(pool) * percentile // 100 for percentile in EXAMPLE_PERCENTILES]]
    is_bifactor = has_general_factor(rotation) and axes > 2 and rotation.loadings.any()
    problem = undetermined(rotation)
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
        hint=f"Note that {problem}." if problem else general_factor_hint(rotation),
    )
