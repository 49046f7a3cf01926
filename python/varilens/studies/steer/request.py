"""What `steer` was asked for, checked and read before the model is loaded."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.models.chat import Conversation
from varilens.readers.examples import Examples
from varilens.steering.concept import Concept
from varilens.steering.positions import Positions
from varilens.steering.steer import Rule
from varilens.store.folders import load_part
from varilens.studies.common.study import Study
from varilens.studies.steer.aims import (
    AXIS_STRENGTHS,
    CONCEPT_STRENGTHS,
    VECTOR_STRENGTHS,
    Layers,
    Strengths,
)
from varilens.studies.steer.tasks import TASK_STRENGTHS

JudgeSource = PathLike | Callable[[list[str]], Any]

USUAL_STRENGTHS: Mapping[str, Strengths] = {
    "examples": CONCEPT_STRENGTHS,
    "concept": CONCEPT_STRENGTHS,
    "axes": AXIS_STRENGTHS,
    "pairs": TASK_STRENGTHS,
    "vector": VECTOR_STRENGTHS,
}


@dataclass(frozen=True, eq=False)
class Request:
    prompts: Sequence[str | Conversation]
    layer: Layers
    toward: str | None
    rule: Rule
    usual: Strengths
    strengths: Sequence[float] | None
    positions: Positions
    hold: Sequence[Examples]
    sweep: bool
    judge: JudgeSource | None
    judge_label: str | None
    max_cost: float
    generation: dict[str, Any]
    progress: bool

    @property
    def levels(self) -> Sequence[float]:
        return self.usual[self.rule] if self.strengths is None else self.strengths


def source_kind(**sources: object) -> str:
    given = [name for name, source in sources.items() if source is not None]
    if len(given) != 1:
        raise InputError(
            "give either examples and a layer, or a saved concept, or axes and an axis, or pairs "
            "of words, or a vector"
        )
    return given[0]


def refuse_what_does_not_apply(kind: str, request: Request, has_contrast: bool) -> None:
    if kind == "examples" and request.layer is None:
        raise InputError("examples need a layer; `varilens concept` recommends one")
    if kind not in ("examples", "concept"):
        if request.toward is not None or has_contrast:
            what = {"axes": "an axis", "pairs": "a task", "vector": "a vector"}[kind]
            raise InputError(f"{what} has no labels; for its other end, give negative strengths")
        if request.hold:
            raise InputError("hold is for a concept, or its examples")
    chat = not all(isinstance(prompt, str) for prompt in request.prompts)
    if kind == "pairs" and (chat or request.sweep):
        raise InputError("pairs are plain text and choose their own settings: no chat, no sweep")
    if (kind == "pairs" or request.sweep or request.hold) and not request.levels:
        raise InputError("give one strength or more")
    if request.sweep and request.rule in ("erase", "ablate"):
        raise InputError(f'a sweep is for steering toward something, and not for "{request.rule}"')
    if request.sweep and kind != "examples" and request.judge is None:
        raise InputError("a sweep needs examples to hold out, or else a classifier as its judge")
    if request.judge_label is not None and request.judge is None:
        raise InputError("judge_label needs a judge")


def concept_of(source: Concept | Study | PathLike) -> Concept:
    if isinstance(source, str | os.PathLike):
        concept = load_part(source, "concept", Concept)
    else:
        concept = getattr(source, "concept", source)
    if not isinstance(concept, Concept):
        raise InputError("that result holds no concept; give one made by `concept` or `steer`")
    return concept
