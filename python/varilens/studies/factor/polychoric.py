"""Polychoric correlations by Olsson's two steps: each item's thresholds, then each pair's ρ.

An ordinal answer is taken for a normal variable, cut at thresholds. All pairs are solved at once.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from varilens.core.arrays import Matrix, Vector, row_blocks
from varilens.core.errors import InputError
from varilens.core.memory import require_memory
from varilens.readers.answer_columns import MOST_CATEGORIES

_FAR = 9.0  # standard deviations, in the place of infinity
_LARGEST = 0.9999
_TOLERANCE, _MOST_STEPS = 1e-7, 60
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
_LEAST_CHANCE = 1e-14  # below this, a cell's probability is rounding


def polychoric(answers: Matrix, items: Sequence[str], pearson: Matrix) -> tuple[Matrix, Vector]:
    """The correlations (p × p), and the share of each latent variable that its answers carry."""
    tables = _cross_tables(answers, items)
    width, levels = tables.shape[:2]
    counts = np.einsum("iaia->ia", tables)
    below = np.column_stack([np.zeros(width), counts.cumsum(axis=1)]) / counts.sum(axis=1)[:, None]
    thresholds = np.clip(ndtri(below), -_FAR, _FAR)
    shares = np.diff(below)
    densities = np.exp(-(thresholds**2) / 2) / np.sqrt(2 * np.pi)
    information = (np.diff(densities) ** 2 / np.maximum(shares, _LEAST_CHANCE)).sum(axis=1)

    correlations = np.eye(width)
    firsts, seconds = np.triu_indices(width, 1)
    for block in row_blocks(len(firsts), len(_NODES) * levels**2):
        i, j = firsts[block], seconds[block]
        cells = tables[i, :, j, :].astype(np.float64)
        possible = shares[i, :, None] * shares[j, None, :]
        # One empty cell would drive the correlation of two yes-or-no items to ±1.
        is_binary = np.count_nonzero(possible, axis=(1, 2)) == 4
        cells[is_binary[:, None, None] & (possible > 0) & (cells == 0)] = 0.5
        guess = np.clip(pearson[i, j] / np.sqrt(information[i] * information[j]), -0.9, 0.9)
        found = _most_likely(cells, possible, thresholds[i, 1:-1], thresholds[j, 1:-1], guess)
        correlations[i, j] = correlations[j, i] = found
    return correlations, information


def _cross_tables(answers: Matrix, items: Sequence[str]) -> Matrix:
    """Items × levels × items × levels: how many respondents gave each pair of answers."""
    values = [np.unique(column[~np.isnan(column)]) for column in answers.T]
    for item, distinct in zip(items, values, strict=True):
        if len(distinct) > MOST_CATEGORIES:
            raise InputError(
                f"{item} has {len(distinct):,} different values, and polychoric correlations are "
                f"for items with at most {MOST_CATEGORIES}; --exclude it, or use Pearson's"
            )
    levels = max(map(len, values))
    size = len(items) * levels
    require_memory(12 * size**2, "tabulating the pairs of items")
    padded = np.array([np.append(some, [np.nan] * (levels - len(some))) for some in values])
    tables = np.zeros((size, size))
    for block in row_blocks(len(answers), size // 4):
        chosen = (answers[block, :, None] == padded).reshape(-1, size).astype(np.float32)
        tables += chosen.T @ chosen
    return tables.reshape(len(items), levels, len(items), levels)


def _most_likely(
    cells: Matrix, independent: Matrix, firsts: Matrix, seconds: Matrix, guess: Vector
) -> Vector:
    """Fisher scoring for each pair, which falls back on bisection where it leaves the bracket.

    `cells` and their probabilities at ρ = 0 are pairs × levels × levels; the two items'
    thresholds are pairs × (levels − 1).
    """
    found = guess.copy()
    low, high = np.full(len(guess), -_LARGEST), np.full(len(guess), _LARGEST)
    open_ = np.arange(len(guess))
    for _ in range(_MOST_STEPS):
        rho, a, b = found[open_], firsts[open_, :, None], seconds[open_, None, :]
        # Φ₂(a, b; ρ) − Φ(a)Φ(b) is the integral of the density over ρ, which is smooth in asin ρ.
        angle = np.arcsin(rho)[:, None, None]
        gained = sum(
            weight * _angular_density(a, b, angle * (node + 1) / 2)
            for node, weight in zip(_NODES, _WEIGHTS, strict=True)
        )
        chances = independent[open_] + _by_cell(gained * angle / 2)
        slopes = _by_cell(_angular_density(a, b, angle) / np.cos(angle))
        is_lost = ((chances < _LEAST_CHANCE) & (cells[open_] > 0)).any(axis=(1, 2))
        ratios = slopes / np.maximum(chances, _LEAST_CHANCE)
        # Where an observed cell has become impossible, ρ is too far from zero.
        score = np.where(is_lost, -np.sign(rho), (cells[open_] * ratios).sum(axis=(1, 2)))
        curvature = (cells[open_] * ratios**2).sum(axis=(1, 2))
        low[open_] = np.where(score > 0, rho, low[open_])
        high[open_] = np.where(score < 0, rho, high[open_])
        moved = rho + score / np.maximum(curvature, 1e-300)
        is_inside = (low[open_] <= moved) & (moved <= high[open_]) & ~is_lost
        found[open_] = np.where(is_inside, moved, (low[open_] + high[open_]) / 2)
        open_ = open_[np.abs(found[open_] - rho) > _TOLERANCE]
        if not len(open_):
            break
    return found


def _angular_density(a: Matrix, b: Matrix, angle: Matrix) -> Matrix:
    """The bivariate normal's density at (a, b) for ρ = sin(angle), times dρ/d(angle)."""
    exponent = (a * b * np.sin(angle) - (a * a + b * b) / 2) / np.cos(angle) ** 2
    return np.exp(exponent) / (2 * np.pi)


def _by_cell(corners: Matrix) -> Matrix:
    """Each cell's part of a function that is given at the inner corners, and zero at the edges."""
    return np.diff(np.diff(np.pad(corners, ((0, 0), (1, 1), (1, 1))), axis=1), axis=2)
