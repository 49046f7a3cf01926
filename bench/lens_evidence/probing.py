"""How well a few axes tell two classes apart, on texts that did not choose them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench.lens_evidence.dictionary import Dictionary
from bench.lens_evidence.labelled import SCORED, sample
from bench.lens_evidence.methods import fitted
from varilens.core.arrays import Indices, Matrix, Vector

COUNTS, _FOLDS, _DRAWS = (1, 2, 5), 5, 2000
COLUMNS = ["Axes", *SCORED, "Mean", "Minus the lens"]


def best_axes(features: Matrix) -> Indices:
    """The axes in order of the classes' standardised difference."""
    gaps = np.abs(features[:, 1].mean(axis=0) - features[:, 0].mean(axis=0))
    return np.argsort(-gaps / (features.std(axis=(0, 1)) + 1e-12), kind="stable")


def accuracies(features: Matrix, count: int) -> Vector:
    """Each pair's, in percent, with axes and weights from the other folds."""
    right, fold = np.empty(len(features)), np.arange(len(features)) % _FOLDS
    for held in (fold == number for number in range(_FOLDS)):
        chosen = features[..., best_axes(features[~held])[:count]]
        probe = make_pipeline(StandardScaler(), LogisticRegression())
        probe.fit(chosen[~held].reshape(-1, count), np.tile([0, 1], (~held).sum()))
        guesses = probe.predict(chosen[held].reshape(-1, count)).reshape(-1, 2)
        right[held] = 100 * (guesses == [0, 1]).mean(axis=1)
    return right


def probed(name: str, found: Dictionary, sets: list[str]) -> dict[int, list[Vector]]:
    features = [sample(name, which).features(found) for which in sets]
    return {count: [accuracies(one, count) for one in features] for count in COUNTS}


def with_interval(sets: list[Vector], form: str = ".1f") -> str:
    """The mean of the sets' means, and half its 95% interval from resampling each set's pairs."""
    rng = np.random.default_rng(0)
    draws = np.mean([rng.choice(one, (_DRAWS, len(one))).mean(axis=1) for one in sets], axis=0)
    low, high = np.quantile(draws, [0.025, 0.975])
    return f"{np.mean([one.mean() for one in sets]):{form}} ± {(high - low) / 2:{form.lstrip('+')}}"


def difference(sets: list[Vector], others: list[Vector]) -> str:
    return with_interval([one - other for one, other in zip(sets, others, strict=True)], "+.1f")


def results(name: str, methods: list[str]) -> Iterator[list[Any]]:
    found = {method: probed(name, fitted(name, method), SCORED) for method in {"lens", *methods}}
    for count in COUNTS:
        for method in methods:
            sets = found[method][count]
            gap = "" if method == "lens" else difference(sets, found["lens"][count])
            each = [with_interval([one], ".0f") for one in sets]
            yield [method, count, *each, with_interval(sets), gap]
