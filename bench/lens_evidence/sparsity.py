"""How sparse each method's axes are on unseen text, and whether a second fit finds them again."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from bench.lens_evidence.dictionary import Dictionary
from bench.lens_evidence.methods import fitted
from bench.lens_evidence.states import books, other_text
from varilens.core.accumulators import Kurtosis
from varilens.core.arrays import Matrix, Vector

COLUMNS = ["Axes", "Kurtosis, books", "Quartiles", "Kurtosis, film sentences", "Steps", "CPU s"]
STABILITY_COLUMNS = ["Starts: median r", "r ≥ 0.8", "Corpora: median r", "r ≥ 0.8"]


def kurtosis(found: Dictionary, rows: Matrix) -> Vector:
    """As a lens reports it, without each axis's most extreme token."""
    scores = _varying(found, rows)
    return Kurtosis(scores.mean(axis=0)).add(scores).finish()


def matches(one: Dictionary, other: Dictionary, rows: Matrix) -> Vector:
    """The sizes of the correlations between axes that are paired one to one."""
    left, right = ((x - x.mean(0)) / x.std(0) for x in (_varying(one, rows), _varying(other, rows)))
    sizes = np.abs(left.T @ right) / len(rows)
    return sizes[linear_sum_assignment(sizes, maximize=True)]


def results(name: str, methods: list[str]) -> Iterator[list[Any]]:
    states = books(name)
    for method in methods:
        found = fitted(name, method)
        held = kurtosis(found, states.rows[states.held])
        low, median, high = np.quantile(held, [0.25, 0.5, 0.75])
        films = np.median(kurtosis(found, other_text(name, "subjectivity")))
        sparsity = [f"{median:.1f}", f"{low:.1f} to {high:.1f}", f"{films:.1f}"]
        yield [method, len(held), *sparsity, int(found.steps) or "", f"{found.seconds:.1f}"]


def stability(name: str, methods: list[str]) -> Iterator[list[Any]]:
    states = books(name)
    for method in methods:
        row = [method]
        for first, second in (("all", "all"), ("first", "second")):
            pair = fitted(name, method, first, 0), fitted(name, method, second, 1)
            sizes = matches(*pair, states.rows[states.held])
            row += [f"{np.median(sizes):.2f}", f"{(sizes >= 0.8).sum()} of {len(sizes):,}"]
        yield row


def _varying(found: Dictionary, rows: Matrix) -> Matrix:
    """The scores, but for any latents that fire less than twice."""
    scores = found.scores(rows)
    return scores[:, np.count_nonzero(scores, axis=0) > 1]
