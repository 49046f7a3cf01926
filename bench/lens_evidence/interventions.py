"""Whether setting a concept's one axis changes what the model says of it, and little else."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from bench.lens_evidence.editing import edits_of, held_windows, next_logits, predictions
from bench.lens_evidence.keeping import kept
from bench.lens_evidence.labelled import ids_of, sample, texts
from bench.lens_evidence.methods import fitted
from bench.lens_evidence.probing import best_axes, with_interval
from bench.lens_evidence.states import model_of
from varilens.core.arrays import Matrix
from varilens.models.interface import Edits
from varilens.models.internals import plain_ids

COLUMNS = ["Concept", "Ablated: % of gap gone", "KL × 1000", "Clamped: % crossed", "KL × 1000"]
# A set, what follows each of its texts, and next words that suit class 0 and class 1.
CONCEPTS = {
    "number": ("number", "", " is was has", " are were have"),
    "sentiment": ("yelp", " Overall it was", " bad terrible awful", " good great excellent"),
}
_TESTED, _WINDOWS = 30, 4  # the first pairs are tested, and the rest choose the axis


def leanings(name: str, concept: str, edits: Edits) -> Matrix:
    """Pairs × 2: by how much the logits favour class 1's words."""
    which, ending, *words = CONCEPTS[concept]
    prompts = [ids_of(name, text + ending) for text in texts(which)[: 2 * _TESTED]]
    logits = next_logits(name, prompts, edits)
    first, second = (logits[:, plain_ids(model_of(name), one)].mean(axis=1) for one in words)
    return (second - first).reshape(-1, 2)


def results(name: str, methods: list[str]) -> Iterator[list[Any]]:
    windows = held_windows(name, _WINDOWS)
    plain = cache(lambda: predictions(name, windows, {}))

    def measure(concept: str, method: str, clamp: bool) -> dict[str, Any]:
        found = fitted(name, method)
        features = sample(name, CONCEPTS[concept][0]).features(found)[_TESTED:]
        axis = best_axes(features)[0]
        value = features[:, 1, axis].mean() if clamp else 0

        def set_axis(rows: Matrix) -> Matrix:
            # Added to the state, so that an autoencoder is not charged for its error.
            return rows + np.outer(value - found.scores(rows)[:, axis], found.decoder[axis])

        edits = edits_of(name, set_axis)
        divergence = (np.exp(plain()) * (plain() - predictions(name, windows, edits))).sum(axis=1)
        return {"leanings": leanings(name, concept, edits), "divergence": divergence.mean()}

    for concept in CONCEPTS:
        before = leanings(name, concept, {})
        gaps = before[:, 1] - before[:, 0]
        for method in methods:
            row = [method, f"{concept} (gap {gaps.mean():.1f})"]
            for clamp in (False, True):
                key = f"{name}-{method}-{concept}-{'clamped' if clamp else 'ablated'}"
                found = kept(key, partial(measure, concept, method, clamp))
                moved = found["leanings"] - before
                closed = moved[:, 0] if clamp else moved[:, 0] - moved[:, 1]
                row += [with_interval([100 * closed / gaps.mean()], "z.0f")]
                row += [f"{1000 * found['divergence']:.1f}"]
            yield row
