"""One pass over labelled texts, for all that a concept is fitted to."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from varilens.conceptor.classes import ClassMoments, moments_of, pooled, rounded
from varilens.core.arrays import Indices, Matrix, Vector, row_lengths, shared_opening
from varilens.core.memory import require_memory
from varilens.core.progress import progress_bar
from varilens.core.rows import Rows
from varilens.corpus.outliers import OUTLIER_RATIO
from varilens.models.model import Model
from varilens.models.scoring import Passage, passage_states

_MOST_MOMENT_BYTES = 1e9


class ClassStates(NamedTuple):
    last: Rows  # each text's last token
    tokens: dict[str, ClassMoments] | None  # by label


def affordable_labels(
    labels: Sequence[str], contrast: Sequence[str], width: int, layers: int
) -> Collection[str]:
    """Whose moments to keep though no rule has asked for them: all, the contrast's, or none."""
    choices = (set(labels), contrast, ())
    return next(one for one in choices if _bytes(len(one), width, layers) <= _MOST_MOMENT_BYTES)


def read_classes(
    model: Model,
    sequences: Sequence[Indices],
    labels: Sequence[str],
    layers: Sequence[int],
    with_moments: Collection[str],
    progress: bool,
) -> dict[int, ClassStates]:
    """Moments leave out what would swamp them: position 0, any shared opening, and outliers."""
    last_bytes = 2 * 8 * len(sequences) * len(layers) * model.width
    moment_bytes = _bytes(len(with_moments), model.width, len(layers))
    require_memory(last_bytes + moment_bytes, "keeping the examples' states")
    last: dict[int, list[Matrix]] = {layer: [] for layer in layers}
    moments: dict[int, dict[str, ClassMoments]] = {layer: {} for layer in layers}

    passages = [Passage(ids, len(ids)) for ids in sequences]
    skipped = max(shared_opening([ids[:-1] for ids in sequences]), 1)  # each keeps its last
    with progress_bar("reading", len(sequences) * len(layers), progress) as bar:
        for batch, layer, texts in passage_states(model, passages, layers):
            last[layer].append(np.vstack([text[-1] for text in texts]))
            if with_moments:
                states = Rows(np.vstack([text[skipped:] for text in texts]), model.basis).trained()
                owners = np.repeat(labels[batch], [len(text) - skipped for text in texts])
                tokens = Rows(states, None, model.fingerprint, layer)
                _add_moments(moments[layer], tokens, owners, with_moments)
            bar.update(len(texts))
    found = {}
    for layer in layers:
        rows = Rows(np.vstack(last.pop(layer)), model.basis, model.fingerprint, layer)
        kept = {name: rounded(one, rows.values.dtype) for name, one in moments.pop(layer).items()}
        found[layer] = ClassStates(rows, kept or None)
    return found


def _add_moments(
    moments: dict[str, ClassMoments], tokens: Rows, owners: Vector, wanted: Collection[str]
) -> None:
    """`owners` has each token's label."""
    lengths = row_lengths(tokens.values)
    usual = lengths <= OUTLIER_RATIO * np.median(lengths)
    for label in dict.fromkeys(owners[usual].tolist()):
        if label in wanted:
            new = moments_of(replace(tokens, values=tokens.values[usual & (owners == label)]))
            moments[label] = pooled([moments[label], new]) if label in moments else new


def _bytes(labels: int, width: int, layers: int) -> int:
    return labels * layers * 8 * width * (width + 1) // 2
