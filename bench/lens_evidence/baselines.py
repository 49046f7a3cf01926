"""The linear methods that the lens is compared with. Each takes the fitted states and a seed."""

import warnings

import numpy as np
from scipy.stats import ortho_group

from bench.lens_evidence.dictionary import Dictionary
from varilens.axes.lens_fit import whitening_of
from varilens.core.arrays import Matrix
from varilens.corpus.chunks import LocalChunks


def raw(rows: Matrix, seed: int) -> Dictionary:
    return Dictionary.of_basis(rows.mean(axis=0, dtype=float), np.diag(1 / rows.std(axis=0)))


def pca(rows: Matrix, seed: int) -> Dictionary:
    return _whitened(rows, None)


def random_whitened(rows: Matrix, seed: int) -> Dictionary:
    return _whitened(rows, seed)


def fastica(rows: Matrix, seed: int, max_iter: int = 200) -> Dictionary:
    """With scikit-learn's defaults."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # `steps` shows it
        found = FastICA(random_state=seed, max_iter=max_iter).fit(rows)
    return Dictionary.of_basis(found.mean_, found.components_.T, found.n_iter_)


def _whitened(rows: Matrix, turn_seed: int | None) -> Dictionary:
    found = whitening_of(LocalChunks.of(rows), np.ones(len(rows), bool), rows.shape[1])
    live = found.live
    if turn_seed is not None:
        live = live @ ortho_group.rvs(live.shape[1], random_state=turn_seed)
    return Dictionary.of_basis(found.mean, np.hstack([live, found.dead]))
