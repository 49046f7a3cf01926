"""One layout for every family's weights, and how each family stores them.

A weight is inputs × outputs, so that it acts as h @ weight, and its columns are contiguous.
The tuples mirror the structs in cpp/transformer.
"""

import hashlib
import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from varilens.core.arrays import Matrix, Vector
from varilens.models.architecture import Architecture
from varilens.models.checkpoint import Checkpoint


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


class _Names(NamedTuple):
    """A family's names for tensors. Several names for one map are its parts, side by side."""

    embeddings: str
    block: str
    parts: tuple[str, ...]  # in the order of Block's fields
    final_norm: str


_GPT2 = _Names(
    "transformer.wte",
    "transformer.h",
    ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj"),
    "transformer.ln_f",
)
_LLAMA = _Names(
    "model.embed_tokens",
    "model.layers",
    (
        "input_layernorm",
        "self_attn.q_proj self_attn.k_proj self_attn.v_proj",
        "self_attn.o_proj",
        "post_attention_layernorm",
        "mlp.gate_proj mlp.up_proj",
        "mlp.down_proj",
    ),
    "model.norm",
)
_POSITIONS, _HEAD, _TURN = "transformer.wpe", "lm_head", "final_turn"


def _block_parts(a: Architecture, index: int) -> Iterator[tuple[list[str], int, list[int]]]:
    """For each field of a block: its tensors' names, its inputs, and each tensor's outputs."""
    names, d = _GPT2 if a.is_gpt2 else _LLAMA, a.width
    queries, keys = a.heads * a.head_size, a.groups * a.head_size
    attention = [3 * d] if a.is_gpt2 else [queries, keys, keys]
    mlp = [a.neurons] * (1 if a.is_gpt2 else 2)
    shapes = [(0, [d]), (d, attention), (queries, [d]), (0, [d]), (d, mlp), (a.neurons, [d])]
    for part, (inputs, outputs) in zip(names.parts, shapes, strict=True):
        yield [f"{names.block}.{index}.{name}" for name in part.split()], inputs, outputs


def read_weights(
    checkpoint: Checkpoint, a: Architecture, dtype: DTypeLike, folded: bool
) -> Weights:
    """With `folded`, a norm's tensors may be absent."""

    def required(name: str, *shape: int) -> Matrix:
        return checkpoint.tensor(_unwrapped(name), dtype, shape)

    def optional(name: str, *shape: int) -> Matrix | None:
        return required(name, *shape) if checkpoint.resolve(_unwrapped(name)) else None

    def affine(name: str) -> Affine:
        gain = (optional if folded else required)(f"{name}.weight", a.width)
        return Affine(gain, optional(f"{name}.bias", a.width))

    def linear(names: list[str], inputs: int, outputs: list[int]) -> Linear:
        weights, biases = [], []
        for name, size in zip(names, outputs, strict=True):
            shape = (inputs, size) if a.is_gpt2 else (size, inputs)
            weight = required(f"{name}.weight", *shape)
            weights.append(weight.T if a.is_gpt2 else weight)
            bias = (required if a.is_gpt2 else optional)(f"{name}.bias", size)
            biases.append(np.zeros(size, dtype) if bias is None else bias)
        joined = np.concatenate(biases)
        weight = np.concatenate(weights, out=np.empty((sum(outputs), inputs), dtype)).T
        return Linear(weight, joined if joined.any() else None)

    def block(index: int) -> Block:
        parts = _block_parts(a, index)
        return Block._make(linear(*part) if part[1] else affine(part[0][0]) for part in parts)

    names = _GPT2 if a.is_gpt2 else _LLAMA
    embeddings = required(f"{names.embeddings}.weight", a.vocabulary, a.width)
    head = embeddings if a.tied else required(f"{_HEAD}.weight", a.vocabulary, a.width)
    return Weights(
        embeddings,
        required(f"{_POSITIONS}.weight", a.context, a.width) if a.is_gpt2 else None,
        tuple(map(block, range(a.layers))),
        affine(names.final_norm),
        optional(_TURN, a.width, a.width),
        Linear(head.T, optional(f"{_HEAD}.bias", a.vocabulary)),
    )


def stored_tensors(weights: Weights, a: Architecture, unit_gains: bool) -> dict[str, Matrix]:
    """The inverse of `read_weights`, as views. Stock models need `unit_gains` written out."""
    names, dtype = _GPT2 if a.is_gpt2 else _LLAMA, weights.embeddings.dtype
    tensors = {
        f"{names.embeddings}.weight": weights.embeddings,
        f"{_POSITIONS}.weight": weights.positions,
        f"{_HEAD}.weight": None if weights.tied else weights.head.weight.T,
        f"{_HEAD}.bias": weights.head.bias,
        _TURN: weights.final_turn,
    }

    def add_affine(name: str, affine: Affine) -> None:
        for key, value, default in (("weight", affine.gain, 1), ("bias", affine.bias, 0)):
            needed = unit_gains and value is None and (default or a.is_gpt2)
            tensors[f"{name}.{key}"] = np.full(a.width, default, dtype) if needed else value

    def add_linear(parts: list[str], outputs: list[int], linear: Linear) -> None:
        bias = np.zeros(sum(outputs), dtype) if linear.bias is None and a.is_gpt2 else linear.bias
        for name, size, end in zip(parts, outputs, np.cumsum(outputs), strict=True):
            weight = linear.weight[:, end - size : end]
            tensors[f"{name}.weight"] = weight if a.is_gpt2 else weight.T
            tensors[f"{name}.bias"] = None if bias is None else bias[end - size : end]

    add_affine(names.final_norm, weights.final_norm)
    for index, block in enumerate(weights.blocks):
        for (parts, _, outputs), part in zip(_block_parts(a, index), block, strict=True):
            if isinstance(part, Affine):
                add_affine(parts[0], part)
            elif isinstance(part, Linear):
                add_linear(parts, outputs, part)
    return {name: tensor for name, tensor in tensors.items() if tensor is not None}


def digest(weights: Weights, a: Architecture) -> str:
    """Of the settings and of every weight as float32, whatever the precision in use."""
    frequencies = None if a.frequencies is None else [f"{f:.6g}" for f in a.frequencies]
    settings = [a.heads, a.groups, a.activation, a.epsilon, a.attention_scales, frequencies]
    total = hashlib.sha256(json.dumps(settings).encode())
    for tensor in stored_tensors(weights, a, unit_gains=False).values():
        rows = np.atleast_2d(tensor.T if tensor.flags.f_contiguous else tensor)
        for first in range(0, len(rows), 256):
            total.update(np.ascontiguousarray(rows[first : first + 256], np.float32).data)
    return total.hexdigest()[:16]


def _unwrapped(name: str) -> str:
    return name.removeprefix("transformer.").removeprefix("model.")
