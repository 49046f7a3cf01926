"""Continuations over a range of strengths, and what each costs in fluency."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from varilens.conceptor.concept import Concept, fit_layer
from varilens.conceptor.steering import Steer
from varilens.core.progress import progress_bar
from varilens.models.access import continuation, token_ids
from varilens.models.chat import Conversation
from varilens.models.model import Model
from varilens.readers.examples import Examples
from varilens.studies.common.inputs import example_ids
from varilens.studies.concept.design import choose_contrast
from varilens.studies.steer.findings import Continuation


def perplexity(model: Model, prompt: list[int], written: list[int]) -> float | None:
    if not written:
        return None
    logits = model.logits(prompt + written)[len(prompt) - 1 : -1]
    logits -= logits.max(axis=1, keepdims=True)
    chosen = logits[np.arange(len(logits)), written]
    return float(np.exp(np.mean(np.log(np.exp(logits).sum(axis=1)) - chosen, dtype=np.float64)))


def continuations(
    model: Model,
    prompts: Sequence[str | Conversation],
    steers: dict[float, list[Steer]],
    progress: bool,
    **generation: Any,
) -> tuple[Continuation, ...]:
    """Every strength draws the same random numbers, so that differences are the steering's."""
    ids = {
        text: token_ids(model, text, f"the prompt {str(text)[:30]!r}", room=1).tolist()
        for text in prompts
    }
    found: dict[str | Conversation, list[Continuation]] = {prompt: [] for prompt in prompts}
    with progress_bar("steering", len(steers) + 1, progress) as bar:
        for strength, steer in [(None, None), *steers.items()]:
            written = model.generate(list(ids.values()), steer=steer, **generation)
            for prompt, new in zip(prompts, written, strict=True):
                text, cost = (
                    continuation(model, ids[prompt], new),
                    perplexity(model, ids[prompt], new),
                )
                found[prompt].append(Continuation(str(prompt), strength, text, cost))
            bar.update()
    return tuple(row for rows in found.values() for row in rows)


def fit_concept(
    model: Model, examples: Examples, layers: list[int], asked: Sequence[str] | None
) -> Concept:
    labels = [row.label for row in examples.rows]
    contrast = choose_contrast(labels, asked)
    rows = model.residuals(example_ids(model, examples), layers)
    return Concept(contrast, {n: fit_layer(rows[n], labels, contrast) for n in layers}, layers[0])
