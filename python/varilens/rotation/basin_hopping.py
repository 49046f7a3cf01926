"""Basin hopping (Wales and Doye, 1997), for criteria with thousands of local optima."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from varilens.core.arrays import Matrix
from varilens.native.structures import Solution

_ROUNDS = 4
_CANDIDATES = 8  # in the first round; each later one keeps the better half
_STEP_SIZES = (0.15, 0.4, 1.0)  # about the angle, in radians, by which an axis is moved


def basin_hop(
    solutions: list[Solution], search_from: Callable[[Matrix], Solution], hops: int, seed: int
) -> None:
    """Improve the best few solutions in place, with `hops` local searches in all.

    A random start must get every axis right at once. A hop perturbs only a few axes, searches
    from there, and keeps the result if it is better.
    """
    rng = np.random.default_rng(seed)
    for rounds_done in range(_ROUNDS):
        solutions.sort(key=lambda solution: solution.value)
        candidates = _distinct(solutions)[: _CANDIDATES >> rounds_done]
        for hop in range(hops // _ROUNDS):
            index = candidates[hop % len(candidates)]
            before = solutions[index]
            found = search_from(_perturbed(before.transform, rng))
            if found.value < before.value:
                steps = np.minimum(found.history[1:], before.value)
                solutions[index] = replace(found, history=np.concatenate([before.history, steps]))


def _distinct(solutions: list[Solution]) -> list[int]:
    """The index, in a sorted list, of the first solution at each value."""
    values = np.array([solution.value for solution in solutions])
    return [0, *np.flatnonzero(np.diff(values) > 1e-8 * np.abs(values[1:])) + 1]


def _perturbed(transform: Matrix, rng: np.random.Generator) -> Matrix:
    """The transform with one to three of its columns moved at random."""
    columns = len(transform)
    chosen = rng.choice(columns, min(int(rng.integers(1, 4)), columns), replace=False)
    noise = rng.normal(size=(columns, len(chosen))) * rng.choice(_STEP_SIZES) / np.sqrt(columns)
    perturbed = transform.copy()
    perturbed[:, chosen] += transform @ noise
    return perturbed
