"""Steering rules as edits that a backend applies to its stream."""

from collections.abc import Mapping, Sequence
from functools import partial

from varilens.conceptor.steering import Change
from varilens.core.arrays import Indices, Matrix
from varilens.models.interface import Edits


def batch_edits(changes: Mapping[int, Sequence[Change]], prompt_lengths: Indices) -> Edits:
    """Each steered layer's edit, for a batch whose prompts have these lengths."""
    return {layer: partial(_edit, steps, prompt_lengths) for layer, steps in changes.items()}


def _edit(
    changes: Sequence[Change],
    prompt_lengths: Indices,
    stream: Matrix,
    positions: Indices,
    owners: Indices,
) -> None:
    for change in changes:
        chosen = positions >= change.first_position(prompt_lengths[owners])
        stream[chosen] = change.apply(stream[chosen])
