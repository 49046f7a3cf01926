"""Tokens as English words: which are ordinary, which form families, how coherent an axis is."""

import re
from collections.abc import Sequence

import numpy as np

from varilens.core.arrays import Indices, Matrix, Vector

_TOP = 5
_INTRUDERS = 10
_AXES_AT_ONCE = 16  # a cache line of float32 scores


def zipf_frequencies(tokens: Sequence[str], marks_spaces: bool) -> Vector:
    """wordfreq's Zipf frequency of each ordinary word (lower case, whole, known); 0 otherwise."""
    from wordfreq import get_frequency_dict

    ordinary = re.compile(" [a-z]+" if marks_spaces else "[a-z]+")
    known = get_frequency_dict("en")  # far quicker than `zipf_frequency`, which tokenizes
    shares = np.array([known.get(t.strip(), 0.0) if ordinary.fullmatch(t) else 0.0 for t in tokens])
    return np.log10(np.maximum(shares * 1e9, 1)).round(2)


def word_families(tokens: Sequence[str], top: Indices) -> Vector:
    """Whether each axis's five highest tokens share their first three letters, ignoring case."""
    return np.array([len({_first_letters(tokens[i]) for i in ids[:_TOP]}) == 1 for ids in top])


def _first_letters(token: str) -> str:
    """WordPiece's ## is no letter: it says that a word goes on."""
    return re.sub("^ +|^##(?=[^#])", "", token).lower()[:3]


def word_intrusion(scores: Matrix, vectors: Matrix, seed: int = 0) -> float | None:
    """Park, Bak and Oh's DistRatio: 1 is chance, and more is more coherent.

    For each axis, this is the distance from its top five words to an intruder, over the distance
    among them. An intruder is in the axis's bottom half and in the top tenth of another.

    Args:
        scores: Words × axes.
        vectors: Words × any width. Distances are between these rows.
        seed: For drawing ten intruders an axis.

    Returns:
        The mean over axes, or None with under 20 words or under two axes.
    """
    words, axes = scores.shape
    if words < 4 * _TOP or axes < 2:
        return None
    prominent, lows, tops = np.zeros(words, bool), [], []
    for first in range(0, axes, _AXES_AT_ONCE):
        for values in np.ascontiguousarray(scores[:, first : first + _AXES_AT_ONCE].T):
            low, high, top = _standings(values)
            prominent |= high
            lows.append(low)
            tops.append(top)
    rng, ratios = np.random.default_rng(seed), []
    for bottom, top in zip(lows, tops, strict=True):
        within = np.linalg.norm(vectors[top, None] - vectors[top], axis=2).sum() / (_TOP**2 - _TOP)
        candidates = np.flatnonzero(bottom & prominent)
        if within > 0 and len(candidates):
            intruders = vectors[rng.choice(candidates, _INTRUDERS)]
            ratios.append(np.linalg.norm(vectors[top, None] - intruders, axis=2).mean() / within)
    return float(np.mean(ratios)) if ratios else None


def _standings(values: Vector) -> tuple[Vector, Vector, Indices]:
    """Which values are in the bottom half, which in the top tenth, and where the top five are."""
    # NumPy is quick at one split of values, and slow at several in one call or at their indices.
    count = len(values)
    upper = np.partition(values, count // 2 - 1)[count // 2 - 1 :]
    below_tenth = np.partition(upper, -1 - count // 10)[-1 - count // 10]
    best = np.flatnonzero(values >= np.partition(upper, -_TOP)[-_TOP])
    return values <= upper[0], values > below_tenth, best[values[best].argsort()[-_TOP:]]
