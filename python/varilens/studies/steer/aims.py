"""What to steer toward, a concept, an axis or a vector, as the steering for any strength."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from varilens.core.checks import whole_number
from varilens.core.errors import InputError, warn
from varilens.core.rows import Rows, as_rows
from varilens.models.model import Model
from varilens.report.parts import listed
from varilens.steering.concept import ONE_CLASS_RULES, Concept
from varilens.steering.positions import Positions
from varilens.steering.steer import Rule, Steer
from varilens.steering.usual import USUAL_POSITIONS, positions_for
from varilens.studies.common.axes import GivenAxes
from varilens.studies.common.inputs import layer_list

Layers = int | Sequence[int] | None
Strengths = Mapping[Rule, tuple[float, ...]]

# What is shown when no strengths are given. docs/steering-evidence.md says what each does.
CONCEPT_STRENGTHS: Strengths = {
    "add": (0.5, 1.0, 2.0),
    "difference": (1.5, 3.0, 4.5),
    "affine": (1.0,),
    "erase": (1.0,),
    "amplify": (0.5, 1.0),
    "filter": (0.25, 0.5),
    "interpolate": (0.25, 0.5),
    "replace": (1.0, 1.5),
}
AXIS_STRENGTHS: Strengths = {"clamp": (3.0, 6.0, 12.0), "add": (3.0, 6.0, 12.0), "ablate": (1.0,)}
VECTOR_STRENGTHS: Strengths = {"add": (0.5, 1.0, 2.0)}


@dataclass(frozen=True, eq=False)
class Aim:
    toward: str
    layers: tuple[int, ...]
    steers: Callable[[Rule, float], list[Steer]]
    concept: Concept | None = None
    axis: int | None = None
    held: dict[int, Rows] | None = None


def concept_layers(model: Model, concept: Concept, layer: Layers) -> list[int]:
    if layer is None and concept.layer is None:
        raise InputError(f"the concept recommends no layer; choose from {sorted(concept.layers)}")
    return layer_list(model, concept.layer if layer is None else layer)


def held_arrows(others: Sequence[Concept]) -> dict[int, Rows] | None:
    if not others:
        return None
    return {n: as_rows([other.layers[n].arrow for other in others]) for n in others[0].layers}


def aim_at_concept(
    concept: Concept,
    layers: Sequence[int],
    rule: Rule,
    toward: str | None,
    positions: Positions,
    held: dict[int, Rows] | None = None,
) -> Aim:
    label = concept.label(toward, pooled=rule in ONE_CLASS_RULES)

    def steers(rule: Rule, t: float) -> list[Steer]:
        return [
            concept.steer(
                rule, t, toward=label, layer=n, positions=positions, hold=[held[n]] if held else ()
            )
            for n in layers
        ]

    return Aim(label, tuple(layers), steers, concept, held=held)


def aim_at_axis(
    model: Model,
    given: GivenAxes,
    axis: int | None,
    layer: Layers,
    positions: Positions,
) -> Aim:
    layers = layer_list(model, given.at().layer if layer is None else layer)
    found = [given.at(n, model) for n in layers]
    number = whole_number(axis, "axis", 0, len(found[0].labels) - 1)
    if noisy := [axes.layer for axes in found if axes.noise[number]]:
        warn(f"axis {number} is noise at layer {listed(noisy)}, so it may stand for nothing")

    def steers(rule: Rule, t: float) -> list[Steer]:
        where = positions_for(rule, positions)
        return [Steer(rule, axes.axis(number), t, positions=where) for axes in found]

    return Aim(found[0].label(number), tuple(layers), steers, axis=number)


def aim_at_vector(
    model: Model, vector: Sequence[Steer], layer: Layers, positions: Positions
) -> Aim:
    has = [steer.layer or 0 for steer in vector]
    layers = layer_list(model, has if layer is None else layer)
    if not set(layers) <= set(has):
        raise InputError(f"choose a layer that the vector has: {listed(has)}")
    chosen = [steer for steer in vector if steer.layer in layers]
    if positions is not USUAL_POSITIONS:
        chosen = [replace(steer, positions=positions) for steer in chosen]
    return Aim("the vector", tuple(layers), lambda _, t: [replace(s, strength=t) for s in chosen])
