"""The text around the tokens that score highest and lowest on an axis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from varilens.core.arrays import Indices, Vector
from varilens.core.ranking import Ranking
from varilens.corpus.states import Corpus
from varilens.models.spelling import in_running_text
from varilens.models.tokenizer import join_tokens

BEFORE, AFTER = 10, 3  # tokens shown on each side
REPEAT = 4  # tokens that must match for a context to count as a repeat
_GROUPS = 32


@dataclass(frozen=True)
class Context:
    """A `token` of the corpus, the text `before` and `after` it, and its `score` on an axis.

    The text is cut short or empty where the result does not quote the corpus.
    """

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
        for back in range(REPEAT):
            inside = corpus.window[places - back] == corpus.window[places]
            earlier = np.where(inside, corpus.ids[places - back] + 1, 0)
            key = key * np.uint64(1_000_003) + earlier.astype(np.uint64)
        first[places[np.unique(key, return_index=True)[1]]] = True
    return first


def excerpt_ids(corpus: Corpus, places: Indices, quoted: Vector) -> Indices:
    """The token ids around each place, along a new last axis.

    They are −1 beyond the ends of its window, and beyond what is `quoted`. A place that is not
    quoted has its own token alone.
    """
    around = places[..., None] + np.arange(-BEFORE, AFTER + 1)
    clipped = around.clip(0, len(corpus.ids) - 1)
    inside = (clipped == around) & (corpus.window[clipped] == corpus.window[places][..., None])
    inside &= quoted[clipped] & quoted[places][..., None]
    inside[..., BEFORE] = True
    return np.where(inside, corpus.ids[clipped].astype(np.int32), -1)


def context_writer(vocabulary: Sequence[str]) -> Callable[[list[int], float], Context]:
    """A function from one place's `excerpt_ids` and score to its `Context`."""
    running = in_running_text(vocabulary)

    def write(ids: list[int], score: float) -> Context:
        before, token, after = ids[:BEFORE], ids[BEFORE], ids[BEFORE + 1 :]
        gap = " " if running[token] == f" {vocabulary[token]}" else ""
        left, right = (join_tokens([running[i] for i in x if i >= 0]) for x in (before, after))
        return Context(left + gap, vocabulary[token], right, round(score, 4))

    return write


def contexts_of(
    corpus: Corpus, ranking: Ranking, quoted: Vector
) -> tuple[tuple[Context, ...], ...]:
    write, ids = context_writer(corpus.vocabulary), excerpt_ids(corpus, ranking.ids, quoted)
    by_axis = zip(ids.tolist(), ranking.values.tolist(), strict=True)
    return tuple(tuple(map(write, places, scores)) for places, scores in by_axis)
