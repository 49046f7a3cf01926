"""Which axes hold no cluster: their kurtosis, against what a search finds in Gaussian rows."""

import numpy as np

from varilens.core.accumulators import Kurtosis
from varilens.core.arrays import Matrix, Vector, reciprocal, row_lengths
from varilens.rotation.rotate import rotate

FEWEST_AXES = 3  # with two, a cluster is half of the rows and makes no tail

_NULL_AXES = 128  # how many the null's tables have between them
_NULL_WIDTH, _NULL_ROWS = 32, 20_000  # the most that one of those tables has
_QUANTILE = 0.99


def column_medians(rows: Matrix) -> Vector:
    """A few times as quick as `np.median`, which partitions at several places in one call."""
    ordered = np.sort(rows.T)
    return np.asarray((ordered[:, (len(rows) - 1) // 2] + ordered[:, len(rows) // 2]) / 2)


def null_kurtosis(components: Matrix, rows: int, normalize: bool, seed: int) -> float:
    """The 99th percentile of kurtosis on varimax axes of Gaussian rows like the table's.

    What a search can make of chance depends on the rows for each axis, so a wide table's null is
    a narrower one with the same ratio.

    Args:
        components: Sampled loadings of unit rows, on their principal axes. They give the null its
            mean and spectrum.
        rows: How many the whole table has.
        normalize: Whether the search used Kaiser's normalisation.
        seed: Of the draws.
    """
    axes = components.shape[1]
    width = min(axes, _NULL_WIDTH)
    height = min(max(rows * width // axes, FEWEST_AXES), _NULL_ROWS)
    neighbours = np.arange(width) * axes // width  # where each run of merged components begins
    mean = np.sqrt(np.add.reduceat(components.mean(axis=0, dtype=float) ** 2, neighbours))
    spread = np.sqrt(np.add.reduceat(components.var(axis=0, dtype=float), neighbours))
    left_out = max(1 - mean @ mean - spread @ spread, 0)  # of a row's squared length, in Q-mode

    rng, found = np.random.default_rng(seed), []
    for _ in range(_NULL_AXES // width):
        table = rng.normal(mean, spread, (height, width))
        table *= reciprocal(np.sqrt(row_lengths(table) ** 2 + left_out))[:, None]
        pattern = rotate(table, normalize=normalize, starts=1, tol=1e-4).pattern
        found.append(_kurtosis(pattern))
    return float(np.quantile(found, _QUANTILE))


def unsearched_null_kurtosis(rows: int, seed: int) -> float:
    """The same for R-mode, whose search never sees the rows: that of Gaussian columns."""
    table = np.random.default_rng(seed).normal(size=(min(rows, _NULL_ROWS), _NULL_AXES))
    return float(np.quantile(_kurtosis(table), _QUANTILE))


def _kurtosis(pattern: Matrix) -> Vector:
    return Kurtosis(column_medians(pattern)).add(pattern).finish()
