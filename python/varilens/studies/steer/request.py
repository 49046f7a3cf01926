"""What all of `steer`'s jobs are asked for, and the checks that need no model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from varilens.core.checks import one_of
from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.models.chat import Conversation
from varilens.readers.examples import Examples
from varilens.steering.positions import Positions
from varilens.steering.rules import RULES, Rule, Source, rules_for

JudgeSource = PathLike | Callable[[list[str]], Any]


@dataclass(frozen=True, eq=False)
class Request:
    source: Source
    prompts: Sequence[str | Conversation]
    contrast: Sequence[str] | None
    toward: str | None
    hold: Sequence[Examples]
    layer: int | Sequence[int] | None
    rule: Rule
    strengths: Sequence[float] | None
    positions: Positions | None
    generation: dict[str, Any]
    progress: bool
    sweep: bool
    judge: JudgeSource | None
    judge_label: str | None
    max_cost: float

    def __post_init__(self) -> None:
        one_of(self.rule, "rule", rules_for(self.source))

    @property
    def shown(self) -> Sequence[float]:
        """The strengths that were given, or else the rule's defaults."""
        default = RULES[self.rule].shown[self.source]
        return list(map(float, default)) if self.strengths is None else self.strengths

    @property
    def seed(self) -> int:
        return int(self.generation["seed"])


def refuse_what_does_not_apply(asked: Request, examples: bool) -> None:
    """`examples` says whether any were given."""
    is_task, sweep, hold = asked.source == "task", asked.sweep, asked.hold
    if examples and asked.layer is None:
        raise InputError("examples need a layer; `varilens concept` recommends one")
    if (asked.toward is not None or asked.contrast) and asked.source != "concept":
        what = "an axis" if asked.source == "axis" else f"a {asked.source}"
        raise InputError(f"{what} has no labels; for its other end, give negative strengths")
    if hold and asked.source != "concept":
        raise InputError("hold is for a concept, or its examples")
    if is_task and (sweep or not all(isinstance(prompt, str) for prompt in asked.prompts)):
        raise InputError("pairs are plain text and choose their own settings: no chat, no sweep")
    if (is_task or sweep or hold) and not asked.shown:
        raise InputError("give one strength or more")
    if sweep and RULES[asked.rule].removes:
        raise InputError(f'a sweep is for steering toward something, and not for "{asked.rule}"')
    if sweep and not examples and asked.judge is None:
        raise InputError("a sweep needs examples to hold out, or else a classifier as its judge")
