"""The text around the tokens that score highest and lowest on an axis."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from varilens.core.arrays import Vector
from varilens.core.ranking import Ranking
from varilens.corpus.states import Corpus
from varilens.models.spelling import in_running_text
from varilens.models.tokenizer import join_tokens

BEFORE, AFTER = 10, 3  # tokens shown on each side
_REPEAT = 4  # tokens that must match for a context to count as a repeat
_GROUPS = 32


@dataclass(frozen=True)
class Context:
    """A `token` of the corpus, the text `before` and `after` it, and its `score` on an axis."""

    before: str
    token: str
    after: str
    score: float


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


class ContextWriter:
    """Turns token ids into a `Context`."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self._vocabulary, self._running = vocabulary, in_running_text(vocabulary)

    def __call__(
        self, before: Iterable[int], token: int, after: Iterable[int], score: float
    ) -> Context:
        text, running = self._vocabulary[token], self._running
        gap = " " if running[token] == f" {text}" else ""
        left, right = (join_tokens([running[i] for i in ids]) for ids in (before, after))
        return Context(left + gap, text, right, round(score, 4))


def contexts_of(corpus: Corpus, ranking: Ranking) -> tuple[tuple[Context, ...], ...]:
    write = ContextWriter(corpus.vocabulary)

    def context(place: int, score: float) -> Context:
        before, after = (
            corpus.ids[span][corpus.window[span] == corpus.window[place]]
            for span in (
                slice(max(place - BEFORE, 0), place),
                slice(place + 1, place + 1 + AFTER),
            )
        )
        return write(before, corpus.ids[place], after, score)

    return tuple(
        tuple(map(context, ids, values))
        for ids, values in zip(ranking.ids.tolist(), ranking.values.tolist(), strict=True)
    )
