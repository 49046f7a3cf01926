"""One layout for every family's weights.

A weight is inputs × outputs, so that it acts as h @ weight, and its columns are contiguous. It may
be narrower than the precision of the pass, and mapped from its file. Vectors are never narrower.
Only a weight that is read on demand may have contiguous rows instead.
The tuples mirror the structs in cpp/transformer.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from varilens.core.arrays import Matrix, Vector
from varilens.core.products import rounded


class Affine(NamedTuple):
    """A norm layer's gain and bias. Both are None once folded into the read that follows."""

    gain: Vector | None = None
    bias: Vector | None = None


class Linear(NamedTuple):
    weight: Matrix
    bias: Vector | None = None


class Sublayer(NamedTuple):
    norm: Affine | None  # None if it reads the stream as it is
    reads: tuple[Linear, ...]  # side by side: queries, keys and values; or any gate, and up
    write: Linear
    after_gain: Vector | None = None  # of an RMSNorm of what is written


class Block(NamedTuple):
    attention: Sublayer
    mlp: Sublayer
    query_gain: Vector | None = None  # of an RMSNorm over one head, or over all
    key_gain: Vector | None = None


@dataclass(frozen=True)
class BlocksOnDemand:
    """Blocks that are made whenever they are asked for, so that only one need be in memory."""

    count: int
    make: Callable[[int], Block]

    def __getitem__(self, index: int) -> Block:
        return self.make(range(self.count)[index])

    def __iter__(self) -> Iterator[Block]:
        return map(self.make, range(self.count))

    def __len__(self) -> int:
        return self.count


class Weights(NamedTuple):
    dtype: np.dtype[Any]  # of the pass
    embeddings: Matrix
    positions: Matrix | None
    blocks: tuple[Block, ...] | BlocksOnDemand
    # A norm after a write works in the coordinates that it was trained in. This d × d map then
    # carries its output into the stream's.
    after_turn: Matrix | None
    final_norm: Affine
    final_turn: Matrix | None  # the final gain as a d × d map, when it is kept apart
    head: Linear

    @property
    def tied(self) -> bool:
        return bool(np.may_share_memory(self.head.weight, self.embeddings))

    def held(self) -> "Weights":
        """The same with every block made, and kept."""
        return self._replace(blocks=tuple(self.blocks))

    def rounded(self) -> "Weights":
        """For a pass in float32 with products in 16 bits. A block is rounded when first used."""
        make = cache(lambda index: _rounded(self.blocks[index]))
        return self._replace(
            dtype=np.dtype(np.float32),
            blocks=BlocksOnDemand(len(self.blocks), make),
            final_norm=_rounded(self.final_norm),
            head=_rounded(self.head),
        )


def _rounded(part: Any) -> Any:
    if isinstance(part, np.ndarray):
        return rounded(part, 16) if part.ndim == 2 else part.astype(np.float32)
    if isinstance(part, tuple):
        return getattr(part, "_make", tuple)(map(_rounded, part))
    return part
