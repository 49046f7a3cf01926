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
from bench.lens_evidence.states import BOOKS, LAYER, books, model_of
from varilens.axes.lens_fit import Earlier, fit_layer
from varilens.axes.sparse_rotation import STEPS
from varilens.core.arrays import Vector

Part = Literal["all", "first", "second"]
BASELINES = {
    "raw": baselines.raw,
    "PCA": baselines.pca,
    "random": baselines.random_whitened,
    "FastICA": baselines.fastica,
    "SAE": autoencoder,
}
METHODS = ["lens", *BASELINES]
_FIRST_LAYER = {"gpt2": 0, "pythia-160m": LAYER - 2}


@cache
def fitted(name: str, method: str, part: Part = "all", seed: int = 0) -> Dictionary:
    def prepare() -> Callable[[], Dictionary]:
        states = books(name)
        early = np.arange(len(states.rows)) < len(states.rows) // 2
        chosen = states.fitted & {"all": True, "first": early, "second": ~early}[part]
        if method != "lens":
            rows = states.rows[chosen]
            return lambda: BASELINES[method](rows, seed)
        if part == "all" and seed == 0:
            earlier = layer_before(name)
            return lambda: lens(name, chosen, earlier, STEPS)
        # The seed does not move a lens's start, so start it from a random basis, as FastICA is.
        start = baselines.random_whitened(states.rows[chosen], seed)
        earlier = Earlier(states.chunks, chosen, start.mean, start.encoder)
        return lambda: lens(name, chosen, earlier, 2 * STEPS)

    return timed_fit(f"{name}-{method}-{part}-{seed}", prepare)


def timed_fit(key: str, prepare: Callable[[], Callable[[], Dictionary]]) -> Dictionary:
    """`prepare` gathers the inputs, off the clock, and returns the fit."""

    def compute() -> dict[str, Any]:
        fit = prepare()
        with vl.using_threads(1), threadpool_limits(1):
            start = time.process_time()
            return fit()._replace(seconds=time.process_time() - start)._asdict()

    return Dictionary(**kept(key, compute))


def lens(name: str, chosen: Vector, earlier: Earlier, steps: int) -> Dictionary:
    fit = fit_layer(books(name).chunks, chosen, model_of(name).width, earlier, steps, seed=0)
    return Dictionary.of_basis(fit.whitening.mean, fit.projection, fit.steps)


def layer_before(name: str) -> Earlier:
    def compute() -> dict[str, Any]:
        layers = range(_FIRST_LAYER[name], LAYER)
        found = vl.study_lens(model_of(name), layers, corpus=BOOKS, progress=True).layers[LAYER - 1]
        return {"mean": found.mean, "projection": found.projection}

    states = books(name, LAYER - 1)
    return Earlier(states.chunks, states.fitted, **kept(f"{name}-layer-before", compute))
