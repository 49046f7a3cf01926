"""Weights in a new basis (section 4.1 of the paper). All arithmetic is in float64."""

import numpy as np

from varilens.core.arrays import Matrix, Vector, row_blocks
from varilens.core.basis import Basis
from varilens.core.products import matmul
from varilens.models.native.weights import Affine, Block, Linear, Weights


def rewrite(
    weights: Weights, basis: Basis, *, final_gain_apart: bool, centring: Matrix | None
) -> Weights:
    """Carry writes by M and reads by M⁻¹, folding each norm's gain into the read that follows.

    `centring` is applied to every write first, for the mean-free route.
    """
    dtype = weights.embeddings.dtype
    into = basis.matrix if centring is None else basis.carry_rows(centring)

    def times(rows: Matrix, matrix: Matrix) -> Matrix:
        """rows @ matrix, a block at a time, so that little is ever held in float64."""
        result = np.empty(rows.shape, dtype)
        for block in row_blocks(*rows.shape):
            result[block] = matmul(rows[block], matrix)
        return result

    def vector_times(value: Vector | None, matrix: Matrix) -> Vector | None:
        return None if value is None else times(value[None], matrix)[0]

    def write(linear: Linear) -> Linear:
        weight = matmul(into.T, linear.weight.T).astype(dtype, copy=False).T
        return Linear(weight, vector_times(linear.bias, into))

    def gain_map(norm: Affine) -> Matrix:
        """Back to the old coordinates, then the gain of the norm."""
        return basis.inverse if norm.gain is None else basis.inverse * norm.gain

    def read(carry: Matrix, shift: Vector | None, linear: Linear) -> Linear:
        """The map h ↦ linear(h @ carry + shift)."""
        bias = linear.bias
        if shift is not None:
            bias = matmul(shift[None], linear.weight)[0] + (0 if bias is None else bias)
        return Linear(times(linear.weight.T, carry.T).T, bias)

    def block(old: Block) -> Block:
        return Block(
            Affine(),
            read(gain_map(old.attention_norm), old.attention_norm.bias, old.attention_in),
            write(old.attention_out),
            Affine(),
            read(gain_map(old.mlp_norm), old.mlp_norm.bias, old.mlp_in),
            write(old.mlp_out),
        )

    embeddings = times(weights.embeddings, into)
    # The logits are (n·gain + shift) @ head, where a gain kept apart is a full matrix.
    gain, shift = gain_map(weights.final_norm), weights.final_norm.bias
    if weights.final_turn is not None:
        gain, shift = matmul(gain, weights.final_turn), vector_times(shift, weights.final_turn)
    turn = basis.carry_rows(gain).astype(dtype) if final_gain_apart else None
    head = read(basis.inverse if final_gain_apart else gain, shift, weights.head)
    if final_gain_apart and weights.tied and basis.orthogonal and centring is None:
        head = head._replace(weight=embeddings.T)
    return Weights(
        embeddings,
        None if weights.positions is None else times(weights.positions, into),
        tuple(map(block, weights.blocks)),
        Affine(),
        turn,
        head,
    )


def mean_remover(basis: Basis | None, width: int) -> Matrix:
    """The map that subtracts a row's mean, as it looks in these coordinates."""
    centring = np.eye(width) - 1 / width
    return centring if basis is None else basis.carry_operator(centring)
