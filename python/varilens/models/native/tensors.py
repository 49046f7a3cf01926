"""Between our layout of the weights and the named tensors of a family's checkpoints."""

import hashlib
import json
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from varilens.core.arrays import Matrix
from varilens.models.checkpoint import Checkpoint
from varilens.models.families.description import (
    Architecture,
    Biases,
    Family,
    Mlp,
    Norm,
    Positions,
    Storage,
)
from varilens.models.native.weights import Affine, Block, Linear, Weights

_FINAL_TURN = "final_turn"  # our own tensor, which no family has


class _StoredMap(NamedTuple):
    """One linear map, stored as these modules side by side."""

    inputs: int
    outputs: dict[str, int]  # by module


def _block_layout(family: Family, a: Architecture, index: int) -> list[str | _StoredMap]:
    """Where each field of a `Block` is stored: a norm's name, or a map's modules."""
    names = family.names
    prefix = f"{names.blocks}.{index}."

    def stored_map(modules: tuple[str, ...], inputs: int, parts: list[int]) -> _StoredMap:
        sizes = [sum(parts)] if len(modules) == 1 else parts
        return _StoredMap(inputs, {prefix + m: n for m, n in zip(modules, sizes, strict=True)})

    queries, keys = a.heads * a.head_size, a.groups * a.head_size
    mlp_parts = [a.neurons, a.neurons] if family.mlp is Mlp.GATED else [a.neurons]
    return [
        prefix + names.attention_norm,
        stored_map(names.attention_in, a.width, [queries, keys, keys]),
        stored_map((names.attention_out,), queries, [a.width]),
        prefix + names.mlp_norm,
        stored_map(names.mlp_in, a.width, mlp_parts),
        stored_map((names.mlp_out,), a.neurons, [a.width]),
    ]


def parameter_count(family: Family, a: Architecture) -> int:
    """The entries of the blocks' weights and the token tables, which are nearly all there are."""
    maps = [part for part in _block_layout(family, a, 0) if isinstance(part, _StoredMap)]
    per_block = sum(stored.inputs * sum(stored.outputs.values()) for stored in maps)
    tables = 1 if a.tied else 2
    return a.layers * per_block + tables * a.vocabulary * a.width


def load_weights(
    checkpoint: Checkpoint, family: Family, a: Architecture, dtype: DTypeLike, folded: bool
) -> Weights:
    """With `folded`, the norms' gains may have been folded into other weights, and be absent."""
    names = family.names

    def required(name: str, *shape: int) -> Matrix:
        return checkpoint.tensor(name.removeprefix(names.wrapper), dtype, shape)

    def optional(name: str, *shape: int) -> Matrix | None:
        stored = checkpoint.resolve(name.removeprefix(names.wrapper))
        return required(name, *shape) if stored else None

    read_gain = optional if folded else required
    read_bias = required if family.biases is Biases.REQUIRED else optional

    def affine(name: str) -> Affine:
        return Affine(read_gain(f"{name}.weight", a.width), optional(f"{name}.bias", a.width))

    def linear(stored: _StoredMap) -> Linear:
        weights, biases = [], []
        for name, outputs in stored.outputs.items():
            if family.storage is Storage.INPUTS_BY_OUTPUTS:
                weights.append(required(f"{name}.weight", stored.inputs, outputs).T)
            else:
                weights.append(required(f"{name}.weight", outputs, stored.inputs))
            part = read_bias(f"{name}.bias", outputs)
            biases.append(np.zeros(outputs, dtype) if part is None else part)
        bias = np.concatenate(biases)
        # Joined into a row-major array, so that the columns of its transpose are contiguous.
        by_output = np.concatenate(weights, out=np.empty((len(bias), stored.inputs), dtype))
        return Linear(by_output.T, bias if bias.any() else None)

    def block(index: int) -> Block:
        layout = _block_layout(family, a, index)
        return Block._make(affine(p) if isinstance(p, str) else linear(p) for p in layout)

    def tables() -> tuple[Matrix, Matrix]:
        """As in transformers, a tied table may have either name, and two that differ are untied."""
        inputs, outputs = f"{names.embeddings}.weight", f"{names.head}.weight"
        shape = a.vocabulary, a.width
        if not a.tied:
            return required(inputs, *shape), required(outputs, *shape)
        head = optional(outputs, *shape)
        if head is None:
            return (table := required(inputs, *shape)), table
        own = optional(inputs, *shape)
        return head if own is None or np.array_equal(own, head) else own, head

    embeddings, head = tables()
    positions = None
    if family.positions is Positions.LEARNED:
        positions = required(f"{names.positions}.weight", a.context, a.width)
    return Weights(
        embeddings,
        positions,
        tuple(map(block, range(a.layers))),
        affine(names.final_norm),
        optional(_FINAL_TURN, a.width, a.width),
        Linear(head.T, optional(f"{names.head}.bias", a.vocabulary)),
    )


def stored_tensors(
    weights: Weights, family: Family, a: Architecture, stock: bool
) -> dict[str, Matrix]:
    """The inverse of `load_weights`, as views. Fingerprints depend on the order.

    With `stock`, a folded norm is written out as ones and zeros, since transformers expects them.
    """
    names, dtype = family.names, weights.embeddings.dtype
    tensors = {
        f"{names.embeddings}.weight": weights.embeddings,
        f"{names.positions}.weight": weights.positions,
        f"{names.head}.weight": None if weights.tied else weights.head.weight.T,
        f"{names.head}.bias": weights.head.bias,
        _FINAL_TURN: weights.final_turn,
    }

    def add_affine(name: str, affine: Affine) -> None:
        gain, bias = affine
        if stock and gain is None:
            gain = np.ones(a.width, dtype)
        if stock and bias is None and family.norm is Norm.LAYER:
            bias = np.zeros(a.width, dtype)
        tensors[f"{name}.weight"], tensors[f"{name}.bias"] = gain, bias

    def add_linear(stored: _StoredMap, linear: Linear) -> None:
        bias = linear.bias
        if bias is None and family.biases is Biases.REQUIRED:
            bias = np.zeros(linear.weight.shape[1], dtype)
        first = 0
        for name, outputs in stored.outputs.items():
            columns = slice(first, first + outputs)
            weight = linear.weight[:, columns]
            if family.storage is Storage.OUTPUTS_BY_INPUTS:
                weight = weight.T
            tensors[f"{name}.weight"] = weight
            tensors[f"{name}.bias"] = None if bias is None else bias[columns]
            first += outputs

    add_affine(names.final_norm, weights.final_norm)
    for index, block in enumerate(weights.blocks):
        for place, part in zip(_block_layout(family, a, index), block, strict=True):
            if isinstance(place, str):
                add_affine(place, cast(Affine, part))
            else:
                add_linear(place, cast(Linear, part))
    return {name: tensor for name, tensor in tensors.items() if tensor is not None}


def digest(weights: Weights, family: Family, a: Architecture) -> str:
    """A hash of the settings and of every weight as float32, whatever the precision in use."""
    frequencies = None if a.frequencies is None else [f"{f:.6g}" for f in a.frequencies]
    settings = [a.heads, a.groups, int(a.activation), a.epsilon, a.attention_scales, frequencies]
    total = hashlib.sha256(json.dumps(settings).encode())
    for tensor in stored_tensors(weights, family, a, stock=False).values():
        # In memory order and a few rows at a time, so that no whole tensor is copied.
        rows = np.atleast_2d(tensor.T if tensor.flags.f_contiguous else tensor)
        for first in range(0, len(rows), 256):
            total.update(np.ascontiguousarray(rows[first : first + 256], np.float32).data)
    return total.hexdigest()[:16]
