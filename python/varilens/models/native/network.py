"""The forward pass over token ids. Sequences lie end to end, so a batch has no padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from varilens.core.arrays import Indices, Matrix
from varilens.core.basis import Metric
from varilens.core.products import matmul
from varilens.core.threads import thread_count
from varilens.models.families.description import Architecture
from varilens.models.interface import Edits
from varilens.models.native.weights import Weights
from varilens.native import kernels


@dataclass
class Cache:
    """One sequence's keys and values so far: blocks × positions × (keys | values)."""

    values: Matrix
    length: int = 0


@dataclass(frozen=True, eq=False)
class Network:
    architecture: Architecture
    weights: Weights
    metric: Metric

    def new_cache(self, positions: int) -> Cache:
        a = self.architecture
        shape = (a.layers, positions, 2 * a.groups * a.head_size)
        return Cache(np.empty(shape, self.weights.embeddings.dtype))

    def states(
        self,
        sequences: Sequence[Indices],
        edits: Edits | None = None,
        caches: Sequence[Cache] | None = None,
    ) -> Iterator[Matrix]:
        """Yield the stream at layer 0, 1, …: one array, overwritten as each block runs."""
        a, weights = self.architecture, self.weights
        counts = [len(ids) for ids in sequences]
        pasts = [cache.length for cache in caches] if caches else [0] * len(counts)
        positions = np.concatenate(
            [past + np.arange(n) for past, n in zip(pasts, counts, strict=True)]
        )
        owners = np.repeat(np.arange(len(counts)), counts)
        stream = weights.embeddings[np.concatenate(sequences)]
        if weights.positions is not None:
            stream += weights.positions[positions]
        rotary = None
        if a.frequencies is not None:
            angles = np.outer(positions, a.frequencies)
            rotary = np.hstack([np.cos(angles), np.sin(angles)]).astype(stream.dtype)
        for cache, count in zip(caches or (), counts, strict=False):
            cache.length += count

        for layer in range(a.layers + 1):
            if edits and layer in edits:
                edits[layer](stream, positions, owners)
            yield stream
            if layer < a.layers:
                memories = [c.values[layer] for c in caches] if caches else [None] * len(counts)
                kernels.run_block(
                    stream,
                    weights.blocks[layer],
                    self.metric,
                    tuple(zip(counts, pasts, memories, strict=True)),
                    rotary,
                    a.heads,
                    a.groups,
                    a.head_size,
                    a.attention_scales[layer],
                    int(a.activation),
                    thread_count(),
                )

    def logits(self, last_states: Matrix) -> Matrix:
        weights = self.weights
        rows = kernels.normalize(last_states, self.metric, weights.final_norm, thread_count())
        if weights.final_turn is not None:
            rows = matmul(rows, weights.final_turn)
        logits = matmul(rows, weights.head.weight)
        if weights.head.bias is not None:
            logits += weights.head.bias
        return logits
