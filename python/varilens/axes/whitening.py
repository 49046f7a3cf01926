"""Coordinates in which a layer's states are uncorrelated, and of variance 1."""

from dataclasses import dataclass

import numpy as np

from varilens.core.arrays import Matrix, Vector
from varilens.corpus.chunks import Chunks
from varilens.rotation.extraction import principal_axes

# A direction has no variance if it has under this share of the median direction's...
_BESIDE_MEDIAN = 1e-5
# ...or of a coordinate's mean square, where float32's rounding lies not far below.
_BESIDE_SIZE = 1e-10


@dataclass(frozen=True, eq=False)
class Whitening:
    mean: Vector
    live: Matrix  # d × r: takes a centred state to its whitened coordinates
    dead: Matrix  # d × (d − r): the directions without variance, on the median live one's scale


def whitening_of(chunks: Chunks, chosen: Vector, width: int) -> Whitening:
    """PCA whitening of the chosen rows, from one pass over them."""
    moments = chunks.moments(chosen)
    mean = moments.mean
    variances, directions = principal_axes(moments.covariance)
    mean_square = (variances.sum() + mean @ mean) / width
    live = variances > max(_BESIDE_MEDIAN * np.median(variances), _BESIDE_SIZE * mean_square)
    spreads = np.sqrt(variances[live])
    unit = np.median(spreads) if live.any() else 1
    return Whitening(mean, directions[:, live] / spreads, directions[:, ~live] / unit)
