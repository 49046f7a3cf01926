"""Steering rules as edits that a backend applies to its stream."""

from collections.abc import Mapping, Sequence
from functools import partial

from varilens.core.arrays import Indices, Matrix
from varilens.core.errors import warn
from varilens.models.interface import Edits
from varilens.steering.positions import out_of_reach
from varilens.steering.steer import Change


def batch_edits(changes: Mapping[int, Sequence[Change]], prompt_lengths: Indices) -> Edits:
    """Each steered layer's edit, for a batch whose prompts have these lengths."""
    return {layer: partial(_edit, steps, prompt_lengths) for layer, steps in changes.items()}


def warn_of_missing_positions(
    changes: Mapping[int, Sequence[Change]], prompt_length: int, tokens_read: int
) -> None:
    asked = [change.positions for steps in changes.values() for change in steps]
    if missing := [n for one in asked for n in out_of_reach(one, prompt_length, tokens_read)]:
        warn(
            f"position {missing[0]} is out of reach after a prompt of {prompt_length:,} tokens, "
            "so nothing is steered there"
        )


def _edit(
    changes: Sequence[Change],
    prompt_lengths: Indices,
    stream: Matrix,
    positions: Indices,
    owners: Indices,
) -> None:
    for change in changes:
        chosen = change.chosen(positions, prompt_lengths[owners])
        stream[chosen] = change.apply(stream[chosen])
