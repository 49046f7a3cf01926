"""One layer's states over a corpus, which are never all in memory and may be on other machines.

The rows are in the trained coordinates, and are divided into shards. A question is put to each
shard alone, and the answers are merged in order. Shards do not depend on where they are, so
neither does the result. The functions given here may be sent to a worker, with all that they
refer to.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from varilens.core.accumulators import CrossProducts, Mean
from varilens.core.arrays import Indices, Matrix, Vector, row_blocks
from varilens.core.products import matmul

# Copies of some chosen rows, a chunk at a time, with their places in the corpus.
Batches = Iterator[tuple[Matrix, Indices]]


class Accumulator(Protocol):
    def merge(self, other: Self) -> Self: ...
    def finish(self) -> Any: ...


Summary = TypeVar("Summary")
Total = TypeVar("Total", bound=Accumulator)


class Chunks(ABC):
    """Everywhere, `chosen` says for each row of the corpus whether to use it."""

    @abstractmethod
    def summaries(
        self, chosen: Vector, summarise: Callable[[Batches], Summary]
    ) -> Iterator[Summary]:
        """One for each shard that has a chosen row, in order."""

    def accumulated(
        self,
        chosen: Vector,
        new: Callable[[], Total],
        add: Callable[[Total, Matrix, Indices], object],
    ) -> Total:
        def summarise(batches: Batches) -> Total:
            part = new()
            for rows, places in batches:
                add(part, rows, places)
            part.finish()  # so that it holds no rows, which would travel with it
            return part

        total = new()
        for part in self.summaries(chosen, summarise):
            total.merge(part)
        return total

    def values(
        self, chosen: Vector, of_rows: Callable[[Matrix], Matrix]
    ) -> Iterator[tuple[slice, Matrix]]:
        """A function of each chosen row, a shard at a time, with their span among the chosen."""
        first = 0
        for part in self.summaries(
            chosen, lambda batches: np.concatenate([of_rows(rows) for rows, _ in batches])
        ):
            yield slice(first, first + len(part)), part
            first += len(part)

    def gathered(self, chosen: Vector, of_rows: Callable[[Matrix], Matrix]) -> Matrix:
        """The same as one array. At least one row must be chosen."""
        for span, part in self.values(chosen, of_rows):
            if span.start == 0:
                whole = np.empty((np.count_nonzero(chosen), *part.shape[1:]), part.dtype)
            whole[span] = part
        return whole


class LocalShard(NamedTuple):
    rows: slice  # of the corpus
    read: Callable[[], Iterable[Matrix]]


class LocalChunks(Chunks):
    def __init__(self, shards: Sequence[LocalShard]) -> None:
        self._shards = shards

    @classmethod
    def of(cls, rows: Matrix, prepare: Callable[[Matrix], Matrix] = np.asarray) -> Self:
        """Rows that are already in memory."""
        whole = LocalShard(
            slice(0, len(rows)), lambda: (prepare(rows[block]) for block in row_blocks(*rows.shape))
        )
        return cls([whole])

    def __iter__(self) -> Iterator[Matrix]:
        for shard in self._shards:
            yield from shard.read()

    def summaries(
        self, chosen: Vector, summarise: Callable[[Batches], Summary]
    ) -> Iterator[Summary]:
        for rows, read in self._shards:
            if chosen[rows].any():
                yield summarise(selected(read(), chosen[rows], rows.start))


def selected(chunks: Iterable[Matrix], chosen: Vector, offset: int) -> Batches:
    """`chosen` is for these chunks alone, whose first row has the place `offset` in the corpus."""
    first = 0
    for chunk in chunks:
        places = np.flatnonzero(chosen[first : first + len(chunk)])
        if len(places):
            yield chunk[places], offset + first + places
        first += len(chunk)


def even_sample(chosen: Vector, most: int) -> Vector:
    places = np.flatnonzero(chosen)
    count = min(len(places), most)
    sample = np.zeros_like(chosen)
    sample[places[np.arange(count) * len(places) // count]] = True
    return sample


def centred(rows: Matrix, mean: Vector) -> Matrix:
    """In place, which a batch allows."""
    rows -= mean.astype(rows.dtype)
    return rows


def scores(mean: Vector, columns: Matrix, rows: Matrix) -> Matrix:
    """A batch, centred, on some columns."""
    return matmul(centred(rows, mean), columns.astype(rows.dtype, copy=False))


def mean_and_products(
    chunks: Chunks, chosen: Vector, width: int, prepare: Callable[[Matrix], Matrix] = np.asarray
) -> tuple[Vector, Matrix]:
    """The chosen rows' mean, and their cross products once they are centred and prepared."""
    mean = chunks.accumulated(
        chosen, partial(Mean, width), lambda total, rows, _: total.add(rows)
    ).finish()
    products = chunks.accumulated(
        chosen,
        partial(CrossProducts, width),
        lambda total, rows, _: total.add(prepare(centred(rows, mean))),
    )
    return mean, products.finish()
