"""The loop that runs texts through a model, a batch at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from varilens.core.arrays import Indices, Matrix
from varilens.models.interface import Backend, Edits, batches, last_rows


class BatchStates(NamedTuple):
    """One batch at one layer, in the model's basis. Copy what must outlive the next one."""

    batch: slice  # of the sequences
    layer: int
    stream: Matrix  # tokens × width, with the sequences end to end
    last_rows: Indices  # the row of each sequence's last token

    @property
    def texts(self) -> list[Matrix]:
        """Each sequence's states, tokens × width, as views of the stream."""
        return np.split(self.stream, self.last_rows[:-1] + 1)

    @property
    def last(self) -> Matrix:
        """A copy of the last tokens' states: sequences × width."""
        return self.stream[self.last_rows]


def run_batches(
    backend: Backend,
    sequences: Sequence[Indices],
    layers: Collection[int],
    edits: Callable[[slice], Edits] = lambda batch: {},
    advance: Callable[[int], object] = lambda count: None,
) -> Iterator[BatchStates]:
    """The states of each batch in turn, at each of `layers` in rising order.

    `edits` gives the changes to make to a batch's stream. `advance` counts finished sequences.
    """
    for batch in batches(sequences):
        last = last_rows(sequences[batch])
        for layer, stream in backend.states(sequences[batch], layers, edits(batch)):
            yield BatchStates(batch, layer, stream, last)
        advance(len(last))
