"""Axes for one vector a document: its leading components, whitened, and rotated to sparsity."""

from typing import NamedTuple

import numpy as np

from varilens.axes.lens_fit import whitening_of
from varilens.core.arrays import Matrix, Vector
from varilens.core.errors import InputError
from varilens.core.products import matmul
from varilens.rotation.hinge import hinge_rotation, random_start

DOCUMENTS_PER_AXIS = 20  # with fewer, many axes are of two or three documents
_FEWEST_PER_AXIS, _STEPS = 4, 60


class DocumentFit(NamedTuple):
    mean: Vector
    projection: Matrix  # d × k
    shares: Vector  # of the vectors' variance, largest first


def fit_documents(vectors: Matrix, factors: int | None, seed: int) -> DocumentFit:
    """`vectors` are n × d. By default there are as many axes as they support."""
    if len(vectors) < (2 * DOCUMENTS_PER_AXIS if factors is None else _FEWEST_PER_AXIS * factors):
        needed = f"{factors:,} axes need {_FEWEST_PER_AXIS * factors:,}" if factors else ""
        raise InputError(
            f"there are {len(vectors):,} different documents, and "
            f"{needed or f'axes need {2 * DOCUMENTS_PER_AXIS}'}; give more. A text file is one "
            "document, and a table or JSON Lines has one in each row"
        )
    white = whitening_of(vectors)
    if white.live.shape[1] < (factors or 1):
        raise InputError(f"the documents vary in only {white.live.shape[1]:,} directions")
    leading = white.live[:, : factors or len(vectors) // DOCUMENTS_PER_AXIS]
    whitened = white.scorer(leading)(vectors)
    turn = hinge_rotation(whitened, random_start(whitened, seed), _STEPS).T
    turn *= np.where((matmul(whitened, turn) ** 3).sum(axis=0) < 0, -1, 1)
    shares = np.square(leading).sum(axis=0) ** -1 @ np.square(turn) / white.length**2
    order = np.argsort(-shares, kind="stable")
    return DocumentFit(white.mean, matmul(leading, turn[:, order]), shares[order])


def stability(vectors: Matrix, fit: DocumentFit, seed: int) -> Vector | None:
    """Each axis's best correlation with an axis fitted to half the documents, on the other half."""
    first, second = np.array_split(np.random.default_rng(seed).permutation(len(vectors)), 2)
    try:
        other = fit_documents(vectors[first], len(fit.shares), seed + 1)
    except InputError:
        return None
    rest = vectors[second] - vectors[second].mean(axis=0)
    ours, theirs = (matmul(rest, x.projection.astype(np.float32)) for x in (fit, other))
    sizes = np.outer(*(np.linalg.norm(x, axis=0) + 1e-9 for x in (ours, theirs)))
    return np.abs(matmul(ours.T, theirs) / sizes).max(axis=1)
