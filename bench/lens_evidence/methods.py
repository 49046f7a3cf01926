"""Every method, fitted once to a model's books or to half of them."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import numpy as np
from threadpoolctl import threadpool_limits

import varilens as vl
from bench.lens_evidence import baselines
from bench.lens_evidence.autoencoder import autoencoder
from bench.lens_evidence.dictionary import Dictionary
from bench.lens_evidence.keeping import kept
from bench.lens_evidence.states import books
from varilens.axes.lens_fit import STEPS, fit_layer
from varilens.core.arrays import Matrix

Part = Literal["all", "first", "second"]
BASELINES = {
    "raw": baselines.raw,
    "PCA": baselines.pca,
    "random": baselines.random_whitened,
    "FastICA": baselines.fastica,
    "SAE": autoencoder,
}
METHODS = ["lens", *BASELINES]


@cache
def fitted(name: str, method: str, part: Part = "all", seed: int = 0) -> Dictionary:
    def prepare() -> Callable[[], Dictionary]:
        states = books(name)
        early = np.arange(len(states.rows)) < len(states.rows) // 2
        chosen = states.fitted & {"all": True, "first": early, "second": ~early}[part]
        rows = states.rows[chosen]
        return lambda: (BASELINES | {"lens": lens})[method](rows, seed)

    return timed_fit(f"{name}-{method}-{part}-{seed}", prepare)


def timed_fit(key: str, prepare: Callable[[], Callable[[], Dictionary]]) -> Dictionary:
    """`prepare` gathers the inputs, off the clock, and returns the fit."""

    def compute() -> dict[str, Any]:
        fit = prepare()
        with vl.using_threads(1), threadpool_limits(1):
            start = time.process_time()
            return fit()._replace(seconds=time.process_time() - start)._asdict()

    return Dictionary(**kept(key, compute))


def lens(rows: Matrix, seed: int) -> Dictionary:
    """As the first layer of a lens is fitted: from a random start."""
    fit = fit_layer(rows, np.arange(len(rows)), None, STEPS, seed)
    return Dictionary.of_basis(fit.mean, np.hstack([fit.live, fit.dead]), fit.steps)
