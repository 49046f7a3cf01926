"""The rotation of one whitened layer, and its axes' numbers, given the layer before."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from varilens.core.arrays import Indices, Matrix, Vector, row_blocks, row_lengths
from varilens.core.products import matmul, polar_factor
from varilens.rotation.methods import criterion_of
from varilens.rotation.search import search

# Sparsity on held-out text stops rising long before the criterion does: see docs/lens-evidence.md.
STEPS = 20
_COLD_STEPS_FACTOR = 2  # the first layer has no neighbour to start from
# Each row is divided by this power of its length. At 0 a few long rows dominate the criterion. At
# 1, which is Kaiser's normalisation, the directions of skewed sources are biased.
LENGTH_POWER = 0.5
# Varimax finds axes fast, but follows a few extreme tokens. FastICA's log cosh is more robust.
FASTICA_STEPS = 4


def sparse_rotation(
    whitened: Matrix, overlap: Matrix | None, steps: int, seed: int
) -> tuple[Matrix, int]:
    """Varimax, from the rotation whose axes are most like the layer before's, then FastICA.

    Args:
        whitened: n × r.
        overlap: r × d, the correlations of its columns with the axes of the layer before, if any.
        steps: The most steps of varimax to take from such a start.
        seed: For the search.

    Returns:
        The rotation, r × r, and how many steps varimax took.
    """
    if whitened.shape[1] < 2:
        return np.eye(whitened.shape[1]), 0
    lengths = np.maximum(row_lengths(whitened), np.finfo(np.float32).eps)
    solutions, error = search(
        whitened / (lengths**LENGTH_POWER).astype(whitened.dtype)[:, None],
        criterion_of("varimax"),
        family="orthogonal",
        normalize=False,
        starts=1,
        first_start=None if overlap is None else _nearest_rotation(overlap),
        seed=seed,
        tol=None,
        max_iter=steps * (_COLD_STEPS_FACTOR if overlap is None else 1),
        progress=False,
    )
    if error:
        raise error
    transform = solutions[0].transform
    for _ in range(FASTICA_STEPS):
        transform = fastica_step(whitened, transform)
    return transform, len(solutions[0].history) - 1


def fastica_step(whitened: Matrix, transform: Matrix) -> Matrix:
    """One step of Hyvärinen's fixed-point iteration for log cosh, on all axes at once."""
    axes = transform.astype(whitened.dtype)
    pull, squares = np.zeros(transform.shape), np.zeros(len(transform))
    for block in row_blocks(*whitened.shape):
        slopes = np.tanh(whitened[block] @ axes)
        pull += whitened[block].T @ slopes  # BLAS is three times as fast as `matmul` at this shape
        squares += np.einsum("ij,ij->j", slopes, slopes)
    return polar_factor(transform * (len(whitened) - squares) - pull)


def kept_numbers(overlap: Matrix, transform: Matrix) -> tuple[Indices, Vector]:
    """For each rotated axis, the number of its match in the layer before, and how well it matches.

    The pairs are one to one, with the largest sum of squared correlations.
    """
    correlations = np.abs(matmul(transform.T, overlap))
    axes, numbers = linear_sum_assignment(correlations**2, maximize=True)
    return numbers, np.minimum(correlations[axes, numbers], 1)


def _nearest_rotation(overlap: Matrix) -> Matrix:
    """Procrustes, to as many of the earlier axes as there is room for: those best explained."""
    explained = np.square(overlap).sum(axis=0)
    chosen = np.sort(np.argsort(-explained, kind="stable")[: len(overlap)])
    return polar_factor(overlap[:, chosen])
