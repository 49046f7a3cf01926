"""Continuations over a range of strengths, and what each costs in fluency."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from varilens.conceptor.concept import Concept
from varilens.conceptor.steering import Steer
from varilens.core.progress import progress_bar
from varilens.models.model import Model


@dataclass(frozen=True)
class Continuation:
    """`strength` is None for the plain model. Perplexity is under the plain model."""

    prompt: str
    strength: float | None
    text: str
    perplexity: float | None


@dataclass(frozen=True, eq=False, repr=False)
class SteerFindings:
    concept: Concept
    rule: str
    toward: str
    layers: tuple[int, ...]
    continuations: tuple[Continuation, ...]


def perplexity(model: Model, prompt: list[int], continuation: list[int]) -> float | None:
    if not continuation:
        return None
    logits = model.logits(prompt + continuation)[len(prompt) - 1 : -1]
    logits -= logits.max(axis=1, keepdims=True)
    chosen = logits[np.arange(len(logits)), continuation]
    return float(np.exp(np.mean(np.log(np.exp(logits).sum(axis=1)) - chosen, dtype=np.float64)))


def continuations(
    model: Model,
    prompts: Sequence[str],
    steers: dict[float, list[Steer]],
    progress: bool,
    **generation: Any,
) -> tuple[Continuation, ...]:
    """Every strength draws the same random numbers, so that differences are the steering's."""
    ids = [model._ids(prompt, f"the prompt {prompt[:30]!r}").tolist() for prompt in prompts]
    tokenizer, found = model._need_tokenizer(), []
    with progress_bar("steering", len(steers) + 1, progress) as bar:
        for strength, steer in [(None, None), *steers.items()]:
            written = model.generate(ids, steer=steer, **generation)
            found.append(
                [
                    Continuation(
                        p, strength, tokenizer.continuation(i, new), perplexity(model, i, new)
                    )
                    for p, i, new in zip(prompts, ids, written, strict=True)
                ]
            )
            bar.update()
    return tuple(row for by_prompt in zip(*found, strict=True) for row in by_prompt)
