"""The model with its states changed at our layer, in the same way for every method."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import log_softmax

from bench.lens_evidence.states import LAYER, books, model_of
from varilens.core.arrays import Indices, Matrix, row_lengths
from varilens.corpus.states import OUTLIER_RATIO
from varilens.models.interface import Edits
from varilens.models.internals import backend_of


def edits_of(name: str, change: Callable[[Matrix], Matrix]) -> Edits:
    """At every position but the first and the outliers, which no method was fitted to."""
    states = books(name)
    longest = OUTLIER_RATIO * np.median(row_lengths(states.rows)[states.usable])

    def edit(stream: Matrix, positions: Indices, sequences: Indices) -> None:
        usable = (positions > 0) & (row_lengths(stream) <= longest)
        stream[usable] = change(stream[usable])

    return {LAYER: edit}


@cache
def held_windows(name: str, count: int) -> list[Indices]:
    """Windows from across the books, of which no token was fitted."""
    states = books(name)
    unseen = np.setdiff1d(states.window, states.window[states.fitted])
    chosen = unseen[np.arange(count) * len(unseen) // count]
    return [states.ids[states.window == window].astype(np.int64) for window in chosen]


def predictions(name: str, windows: list[Indices], edits: Edits) -> Matrix:
    """Log-probabilities after each token but a window's last: tokens × vocabulary."""
    backend = backend_of(model_of(name))
    return np.vstack([log_softmax(backend.logits(w[:-1], edits, False), axis=1) for w in windows])


def next_logits(name: str, prompts: list[Indices], edits: Edits) -> Matrix:
    decode = backend_of(model_of(name)).decoder(dict(enumerate(map(len, prompts))))
    return decode(dict(enumerate(prompts)), edits)
