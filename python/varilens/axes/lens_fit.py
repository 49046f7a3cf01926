"""One layer's axes: centre, whiten, rotate, and number as in the layer before."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from varilens.axes.sparse_rotation import kept_numbers, sparse_rotation
from varilens.core.arrays import Matrix, Vector, row_blocks
from varilens.core.products import matmul
from varilens.corpus.chunks import Chunks, centred, even_sample, scores
from varilens.rotation.extraction import principal_axes

_MOST_ROTATED, _MOST_PER_AXIS = 131_072, 32  # beyond both, an even sample of rows is rotated
# A direction has no variance if it has under this share of the median direction's...
_BESIDE_MEDIAN = 1e-5
# ...or of a coordinate's mean square, where float32's rounding lies not far below.
_BESIDE_SIZE = 1e-10


@dataclass(frozen=True, eq=False)
class Whitening:
    mean: Vector
    live: Matrix  # d × r: takes a centred state to its whitened coordinates
    dead: Matrix  # d × (d − r): the directions without variance, on the median live one's scale


class Earlier(NamedTuple):
    """The layer before: its states, the rows of them that were fitted, and its axes."""

    chunks: Chunks
    fitted: Vector
    mean: Vector
    projection: Matrix


@dataclass(frozen=True, eq=False)
class Fit:
    whitening: Whitening
    projection: Matrix  # d × d, in float32; this and the rest are as in `LensLayer`
    live: Vector
    match: Vector | None
    steps: int


def fit_layer(
    chunks: Chunks, fitted: Vector, width: int, earlier: Earlier | None, steps: int, seed: int
) -> Fit:
    whitening = whitening_of(chunks, fitted, width)
    sample = even_sample(fitted, rotated_rows(width))
    whitened = chunks.gathered(sample, scoring(whitening.mean, whitening.live))

    overlap = None if earlier is None else _overlap(whitened, sample, earlier)
    transform, steps = sparse_rotation(whitened, overlap, steps, seed)
    transform = transform * _tail_signs(whitened, transform)
    numbers, match = np.arange(len(transform)), None
    if overlap is not None:
        match = np.zeros(width)
        numbers, matched = kept_numbers(overlap, transform)
        match[numbers] = matched
    live, projection = np.zeros(width, bool), np.empty((width, width), np.float32)
    live[numbers] = True
    projection[:, numbers] = matmul(whitening.live, transform)
    projection[:, ~live] = whitening.dead
    return Fit(whitening, projection, live, match, steps)


def rotated_rows(width: int) -> int:
    """The most rows that are held in memory."""
    return max(_MOST_ROTATED, _MOST_PER_AXIS * width)


def scoring(mean: Vector, projection: Matrix) -> Callable[[Matrix], Matrix]:
    """From a batch of states to their scores, in float32."""
    return partial(scores, mean, np.asfortranarray(projection, np.float32))


def _tail_signs(whitened: Matrix, transform: Matrix) -> Vector:
    """The sign of each rotated column's skew."""
    cubes, narrow = np.zeros(len(transform)), np.asfortranarray(transform, np.float32)
    for block in row_blocks(len(whitened), max(len(transform), 1)):
        rotated = matmul(whitened[block], narrow)
        cubes += np.einsum("ij,ij,ij->j", rotated, rotated, rotated)
    return np.where(cubes < 0, -1, 1)


def _overlap(whitened: Matrix, sample: Vector, earlier: Earlier) -> Matrix:
    """r × d: the correlations of the whitened columns with the earlier axes."""
    shared = sample & earlier.fitted
    places = np.flatnonzero(shared[sample])  # among the whitened rows
    products = np.zeros((whitened.shape[1], len(earlier.mean)))
    for span, rows in earlier.chunks.values(shared, partial(centred, mean=earlier.mean)):
        products += whitened[places[span]].T @ rows
    return matmul(products, earlier.projection) / max(shared.sum(), 1)


def whitening_of(chunks: Chunks, chosen: Vector, width: int) -> Whitening:
    """Coordinates in which the chosen rows are uncorrelated and of variance 1, by PCA."""
    moments = chunks.moments(chosen)
    mean = moments.mean
    variances, directions = principal_axes(moments.covariance)
    mean_square = (variances.sum() + mean @ mean) / width
    live = variances > max(_BESIDE_MEDIAN * np.median(variances), _BESIDE_SIZE * mean_square)
    spreads = np.sqrt(variances[live])
    unit = np.median(spreads) if live.any() else 1
    return Whitening(mean, directions[:, live] / spreads, directions[:, ~live] / unit)
