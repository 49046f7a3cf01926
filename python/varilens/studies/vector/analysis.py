"""Which axes a vector moves, and whether it is nearer to a few than chance would have it."""

import numpy as np

from varilens.axes.axes import Axes
from varilens.core.arrays import Matrix, Vector, reciprocal
from varilens.studies.vector.findings import TOP_AXES, VectorReading

_NULL_DRAWS = 1000


def read_on(axes: Axes, vector: Vector, seed: int) -> VectorReading:
    scores = vector @ axes.projection
    missed = vector - scores @ axes.directions
    # On rotated axes, the scores would be a random direction of the same length.
    random = np.random.default_rng(seed).normal(size=(_NULL_DRAWS, len(scores)))
    return VectorReading(
        scores=scores,
        labels=tuple(axes.labels),
        fingerprint=axes.fingerprint,
        inside=float(1 - missed @ missed * reciprocal(vector @ vector)),
        top_share=float(_top_share(scores[None])[0]),
        null_share=float(np.quantile(_top_share(random), 0.95)),
    )


def _top_share(scores: Matrix) -> Vector:
    squares = np.sort(scores**2, axis=1)
    return squares[:, -TOP_AXES:].sum(axis=1) * reciprocal(squares.sum(axis=1))
