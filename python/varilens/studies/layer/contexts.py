"""The text around the tokens that score highest and lowest on an axis."""

import numpy as np

from varilens.core.arrays import Vector
from varilens.core.ranking import Ranking
from varilens.models.tokenizer import join_tokens
from varilens.studies.layer.activations import Corpus
from varilens.studies.layer.findings import Context

_BEFORE, _AFTER = 10, 3  # tokens shown on each side
_REPEAT = 4  # tokens that must match for a context to count as a repeat
_GROUPS = 32


def first_occurrences(corpus: Corpus, chosen: Vector) -> Vector:
    """Whether each chosen row's last few tokens are new: a repeated line is shown only once."""
    first = np.zeros(len(chosen), bool)
    # Repeats end in the same token, so a group of tokens at a time will do, in far less memory.
    groups = (corpus.ids % _GROUPS).astype(np.uint8)
    for group in range(_GROUPS):
        places = np.flatnonzero((groups == group) & chosen)
        key = np.zeros(len(places), np.uint64)  # a hash of each row's last few tokens
        for back in range(_REPEAT):
            inside = corpus.window[places - back] == corpus.window[places]
            earlier = np.where(inside, corpus.ids[places - back] + 1, 0)
            key = key * np.uint64(1_000_003) + earlier.astype(np.uint64)
        first[places[np.unique(key, return_index=True)[1]]] = True
    return first


def contexts_of(corpus: Corpus, ranking: Ranking) -> tuple[tuple[Context, ...], ...]:
    def text(first: int, end: int, window: int) -> str:
        span = slice(max(first, 0), end)
        ids = corpus.ids[span][corpus.window[span] == window]
        return join_tokens([corpus.vocabulary[i] for i in ids])

    def context(place: int, score: float) -> Context:
        window = corpus.window[place]
        before, after = (
            text(place - _BEFORE, place, window),
            text(place + 1, place + 1 + _AFTER, window),
        )
        return Context(before, corpus.vocabulary[corpus.ids[place]], after, round(score, 4))

    return tuple(
        tuple(map(context, ids, values))
        for ids, values in zip(ranking.ids.tolist(), ranking.values.tolist(), strict=True)
    )
