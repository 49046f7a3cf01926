"""What principal components and a random rotation score on the same loadings."""

import numpy as np

from varilens.core.arrays import Indices, Matrix, row_lengths
from varilens.core.products import gram, matmul
from varilens.rotation.extraction import principal_axes
from varilens.rotation.indices import RowIndices
from varilens.studies.table.findings import Baseline

_SAMPLED_ROWS = 8000


def sample_of(rows: Indices) -> Indices:
    """At most 8,000 of them, and always the same ones: a regular stride could follow a pattern."""
    count = min(len(rows), _SAMPLED_ROWS)
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


def principal_components(loadings: Matrix) -> Matrix:
    """The rows on their uncentred principal axes, largest first."""
    return matmul(loadings, principal_axes(gram(loadings))[1].astype(loadings.dtype))


def baselines(components: Matrix, seed: int) -> tuple[Baseline, ...]:
    turn = np.linalg.qr(np.random.default_rng(seed).normal(size=(components.shape[1],) * 2))[0]
    at_random = matmul(components, turn.astype(components.dtype))
    return _baseline("PCA", components), _baseline("random rotation", at_random)


def _baseline(name: str, pattern: Matrix) -> Baseline:
    first = row_lengths(pattern.T).argmax()
    rest = np.delete(pattern, first, axis=1)
    return Baseline(name, RowIndices.of(pattern).summary(), RowIndices.of(rest).summary())
