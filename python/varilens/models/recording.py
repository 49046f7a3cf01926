"""One pass over a batch, kept whole: what a backend gives to those who look for causes.

Every matrix has a row for each token, with the sequences end to end, in the model's own basis.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from varilens.core.arrays import Indices, Matrix


@dataclass(frozen=True, eq=False)
class Writer:
    """A block's attention or its MLP. Its units are the heads' outputs side by side, or neurons."""

    units: Matrix
    written: Matrix  # what it adds to the stream
    unit_gradients: Matrix | None
    written_gradients: Matrix | None
    # Given some rows and a reader for each, rows × width: the weight of each unit in what that
    # reader finds in `written`. The scale of any norm after the write is held.
    weights: Callable[[Indices, Matrix], Matrix]


class Patch(NamedTuple):
    """A change to one sequence, after which the rest of the pass is run again."""

    sequence: int
    layer: int
    first: int  # the position of the first row of `moves`, which go on to the sequence's end
    moves: Matrix  # added to the stream at `layer`
    of_heads: bool = False  # added instead to the heads' outputs in the block that follows it


# Is shown a layer, the number of a patch, and its stream there from position `first` on.
Watch = Callable[[int, int, Matrix], None]


@dataclass(frozen=True, eq=False)
class Recording:
    starts: Indices  # each sequence's first row, and then the number of rows
    states: list[Matrix]  # by layer
    gradients: list[Matrix]  # likewise; empty if none were asked for
    heads: int  # in a block
    attention: list[Writer]  # by block; both are empty if they cannot be told apart in this model
    mlps: list[Writer]
    # The last token's last state under each patch by itself: patches × width.
    patched: Callable[[Sequence[Patch], Watch | None], Matrix]

    def rows(self, sequence: int) -> slice:
        return slice(int(self.starts[sequence]), int(self.starts[sequence + 1]))

    @property
    def finals(self) -> Matrix:
        """Each sequence's last state at the last layer."""
        return self.states[-1][self.starts[1:] - 1]
