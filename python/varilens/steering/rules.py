"""The table of steering rules. `Steer` gives each one's formula."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from varilens.steering import affine, concept_layer, operands
from varilens.steering.positions import Positions

Rule = Literal[
    "add",
    "difference",
    "affine",
    "erase",
    "amplify",
    "filter",
    "interpolate",
    "replace",
    "ablate",
    "clamp",
]
Source = Literal["concept", "axis", "task", "vector"]


@dataclass(frozen=True)
class Definition:
    check: Callable[[Rule, Any], operands.Operands]  # of what a user gave; fits it if need be
    map: Callable[[Any, float], affine.Affine]  # of the checked operands, at a strength
    shown: Mapping[Source, tuple[float, ...]]  # default strengths, for each source that it takes
    from_concept: Callable[[concept_layer.ConceptLayer, str, str], Any] | None = None
    strength: float = 1.0  # a concept's default, and likewise `positions`
    positions: Positions = "all"
    sweep_start: float | None = None  # by default the weakest that is shown
    removes: bool = False  # it leads toward nothing, so a sweep has no effect to look for

    @property
    def takes_one_class(self) -> bool:
        return self.check is operands.conceptor

    @property
    def needs_tokens(self) -> bool:
        return self.from_concept is concept_layer.token_moments


# docs/steering-evidence.md measures these strengths.
RULES: Mapping[Rule, Definition] = {
    "add": Definition(
        operands.arrow,
        affine.add,
        {"concept": (0.5, 1, 2), "axis": (3, 6, 12), "task": (1, 1.5, 2), "vector": (0.5, 1, 2)},
        concept_layer.mean_difference,
    ),
    "difference": Definition(
        operands.two_conceptors,
        affine.difference,
        {"concept": (1.5, 3, 4.5)},
        concept_layer.token_moments,
        strength=3.0,
        sweep_start=1.0,
    ),
    "affine": Definition(
        operands.conceptor_and_mean,
        affine.recentre,
        {"concept": (1,), "task": (0.5, 1, 2)},
        concept_layer.both_conceptors,
        positions="last",
    ),
    "erase": Definition(
        operands.eraser, affine.erase, {"concept": (1,)}, concept_layer.token_moments, removes=True
    ),
    "amplify": Definition(
        operands.conceptor, affine.amplify, {"concept": (0.5, 1)}, concept_layer.own_conceptor
    ),
    "filter": Definition(
        operands.conceptor,
        affine.soft_filter,
        {"concept": (0.25, 0.5)},
        concept_layer.own_conceptor,
    ),
    "interpolate": Definition(
        operands.conceptor,
        affine.interpolate,
        {"concept": (0.25, 0.5)},
        concept_layer.uncentred_conceptor,
    ),
    "replace": Definition(
        operands.conceptor,
        affine.project,
        {"concept": (1, 1.5), "task": (0.75, 1, 1.5)},
        concept_layer.uncentred_conceptor,
    ),
    "ablate": Definition(operands.direction, affine.ablate, {"axis": (1,)}, removes=True),
    "clamp": Definition(operands.direction, affine.clamp, {"axis": (3, 6, 12)}),
}


def rules_for(source: Source) -> list[Rule]:
    return [rule for rule, definition in RULES.items() if source in definition.shown]


def positions_for(rule: Rule, asked: Positions | None) -> Positions:
    return RULES[rule].positions if asked is None else asked
