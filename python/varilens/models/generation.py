"""Greedy and sampled continuation, a batch at a time, with a key-value cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from varilens.core.arrays import Indices, Vector
from varilens.core.memory import require_memory
from varilens.models.native.network import Edit, Network, last_rows

_BATCH = 96
_CACHE_BYTES = 6e8


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_k: int | None
    seed: int

    def choose(self, logits: Vector, rng: np.random.Generator) -> int:
        if self.temperature == 0:
            return int(logits.argmax())
        candidates = None
        if self.top_k and self.top_k < len(logits):
            # In order of id, so that a draw does not hang on how near-ties are ranked.
            candidates = np.sort(np.argpartition(logits, -self.top_k)[-self.top_k :])
            logits = logits[candidates]
        weights = np.exp((logits - logits.max()).astype(np.float64) / self.temperature).cumsum()
        index = int(weights.searchsorted(rng.random() * weights[-1], side="right"))
        return index if candidates is None else int(candidates[index])


def generate(
    network: Network,
    prompts: Sequence[Indices],
    new_tokens: int,
    sampling: Sampling,
    edits_for: Callable[[Indices], dict[int, Edit]],
    advance: Callable[[int], object],
) -> list[list[int]]:
    """`edits_for` takes the lengths of the prompts in a batch. `advance` counts tokens done."""
    cache_size = network.new_cache(1).values.nbytes * (max(map(len, prompts)) + new_tokens)
    require_memory(cache_size, "the key-value cache")
    size = max(1, min(_BATCH, int(_CACHE_BYTES // cache_size)))
    written: list[list[int]] = [[] for _ in prompts]
    for first in range(0, len(prompts), size):
        feed = dict(enumerate(prompts[first : first + size], first))
        caches = {n: network.new_cache(len(ids) + new_tokens) for n, ids in feed.items()}
        # A stream for each prompt: what one draws does not depend on the others.
        rngs = {n: np.random.default_rng([sampling.seed, n]) for n in feed}
        for _ in range(new_tokens):
            advance(len(caches))
            if not feed:
                continue
            sequences = list(feed.values())
            edits = edits_for(np.array([len(prompts[n]) for n in feed]))
            *_, stream = network.states(sequences, edits, [caches[n] for n in feed])
            logits = network.logits(stream[last_rows(sequences)])
            chosen = {n: sampling.choose(row, rngs[n]) for n, row in zip(feed, logits, strict=True)}
            ends = network.architecture.end_tokens
            feed = {n: np.array([token]) for n, token in chosen.items() if token not in ends}
            for n in feed:
                written[n].append(chosen[n])
    return written
