"""Fitting a concept to steer with, and what the model then writes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from varilens.core.progress import progress_bar
from varilens.corpus.classes import affordable_labels, read_classes
from varilens.models.access import continuation, token_ids
from varilens.models.chat import Conversation
from varilens.models.model import Model
from varilens.models.scoring import Passage, losses
from varilens.readers.examples import Examples
from varilens.steering.concept import TOKEN_RULES, Concept, fit_layer
from varilens.steering.steer import Rule, Steer
from varilens.studies.common.folds import choose_contrast
from varilens.studies.common.inputs import example_ids
from varilens.studies.steer.findings import Continuation


def prompt_ids(model: Model, prompts: Sequence[str | Conversation]) -> list[list[int]]:
    return [
        token_ids(model, text, f"the prompt {str(text)[:30]!r}", room=1).tolist()
        for text in prompts
    ]


def continuations(
    model: Model,
    prompts: Sequence[object],
    ids: Sequence[list[int]],
    steers: dict[float, list[Steer]],
    progress: bool,
    **generation: Any,
) -> tuple[Continuation, ...]:
    """Every strength draws the same random numbers, so that differences are the steering's."""
    found: list[list[Continuation]] = [[] for _ in prompts]
    with progress_bar("steering", len(steers) + 1, progress) as bar:
        for strength, steer in [(None, None), *steers.items()]:
            written = model.generate(ids, steer=steer, **generation)
            costs = np.exp(losses(model, list(map(Passage.of, ids, written))))
            for n, new in enumerate(written):
                text, cost = continuation(model, ids[n], new), float(costs[n]) if new else None
                found[n].append(Continuation(str(prompts[n]), strength, text, cost))
            bar.update()
    return tuple(row for rows in found for row in rows)


def fit_concept(
    model: Model,
    examples: Examples,
    layers: Sequence[int],
    asked: Sequence[str] | None = None,
    rules: Sequence[Rule] = (),
    progress: bool = False,
) -> Concept:
    """It serves `rules` whatever that takes, and all the others if that is cheap."""
    labels = [row.label for row in examples.rows]
    contrast = choose_contrast(labels, asked)
    kept = affordable_labels(labels, contrast, model.width, len(layers))
    if not kept and any(rule in TOKEN_RULES for rule in rules):
        kept = contrast
    states = read_classes(model, example_ids(model, examples), labels, layers, kept, progress)
    fitted = {n: fit_layer(states[n].last, labels, contrast, states[n].tokens) for n in layers}
    return Concept(contrast, fitted, layers[0])
