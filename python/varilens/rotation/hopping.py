"""For criteria with thousands of local optima: searching again from near the best ones found."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from varilens.core.arrays import Matrix
from varilens.native.structures import Solution

_ROUNDS = 4
_CLIMBERS = 8  # in the first round; each later one keeps the better half
_JOLTS = (0.15, 0.4, 1.0)  # about the angle, in radians, by which an axis is turned


def hop(
    solutions: list[Solution], search_from: Callable[[Matrix], Solution], hops: int, seed: int
) -> None:
    """Improve the best few solutions in place, with this many searches in all.

    A random start must get every axis right at once. A hop disturbs only a few, and keeps the
    result if it is better.
    """
    rng = np.random.default_rng(seed)
    for done in range(_ROUNDS):
        solutions.sort(key=lambda solution: solution.value)
        climbers = _distinct(solutions)[: _CLIMBERS >> done]
        for turn in range(hops // _ROUNDS):
            place = climbers[turn % len(climbers)]
            before = solutions[place]
            found = search_from(_jolted(before.transform, rng))
            if found.value < before.value:
                steps = np.minimum(found.history[1:], before.value)
                solutions[place] = replace(found, history=np.concatenate([before.history, steps]))


def _distinct(solutions: list[Solution]) -> list[int]:
    """The places, in a sorted list, of the first solution at each value."""
    values = np.array([solution.value for solution in solutions])
    return [0, *np.flatnonzero(np.diff(values) > 1e-8 * np.abs(values[1:])) + 1]


def _jolted(transform: Matrix, rng: np.random.Generator) -> Matrix:
    columns = len(transform)
    chosen = rng.choice(columns, min(int(rng.integers(1, 4)), columns), replace=False)
    noise = rng.normal(size=(columns, len(chosen))) * rng.choice(_JOLTS) / np.sqrt(columns)
    jolted = transform.copy()
    jolted[:, chosen] += transform @ noise
    return jolted
