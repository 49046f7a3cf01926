"""One layout for every family's weights.

A weight is inputs × outputs, so that it acts as h @ weight, and its columns are contiguous.
The tuples mirror the structs in cpp/transformer.
"""

from typing import NamedTuple

import numpy as np

from varilens.core.arrays import Matrix, Vector


class Affine(NamedTuple):
    """A norm layer's gain and bias. Both are None once folded into the read that follows."""

    gain: Vector | None = None
    bias: Vector | None = None


class Linear(NamedTuple):
    weight: Matrix
    bias: Vector | None = None


class Block(NamedTuple):
    attention_norm: Affine
    attention_in: Linear  # queries | keys | values
    attention_out: Linear
    mlp_norm: Affine
    mlp_in: Linear  # gate | up, if the MLP is gated
    mlp_out: Linear


class Weights(NamedTuple):
    embeddings: Matrix
    positions: Matrix | None
    blocks: tuple[Block, ...]
    final_norm: Affine
    final_turn: Matrix | None  # the final gain as a d × d map, when it is kept apart
    head: Linear

    @property
    def tied(self) -> bool:
        return bool(np.may_share_memory(self.head.weight, self.embeddings))
