"""The stream of many texts at chosen layers, pooled within each text."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from varilens.core.arrays import Indices, Matrix
from varilens.core.errors import InputError
from varilens.core.memory import require_memory
from varilens.core.progress import progress_bar
from varilens.models.batching import run_batches
from varilens.models.interface import Backend

Pooling = Literal["last", "mean", "none"]


def pooled_states(
    backend: Backend,
    sequences: Sequence[Indices],
    layers: Sequence[int],
    pooling: Pooling,
    keep_first: bool,
    progress: bool,
) -> dict[int, Matrix]:
    """Each layer's rows: one for each text, or without pooling one for each token."""
    skipped = 0 if keep_first else 1
    for number, ids in enumerate(sequences, 1):
        if len(ids) == skipped:
            raise InputError(f"text {number} has one token, and position 0 is left out")
    rows = sum(map(len, sequences)) if pooling == "none" else len(sequences)
    # Twice over: as the batches' parts, and joined.
    row_bytes = backend.sizes.width * backend.dtype.itemsize
    require_memory(2 * rows * len(layers) * row_bytes, "keeping these rows")

    parts: dict[int, list[Matrix]] = {layer: [] for layer in layers}
    with progress_bar("reading", len(sequences), progress) as bar:
        for states in run_batches(backend, sequences, layers, advance=bar.update):
            pooled = [_pool(text[skipped:], pooling) for text in states.texts]
            parts[states.layer].append(np.vstack(pooled))
    return {layer: np.vstack(parts.pop(layer)) for layer in layers}


def _pool(rows: Matrix, pooling: Pooling) -> Matrix:
    if pooling == "none":
        return rows
    return rows[-1] if pooling == "last" else rows.mean(axis=0)
