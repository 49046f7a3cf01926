"""What to steer toward, a concept or an axis, as the steering for any strength."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from varilens.conceptor.concept import Concept
from varilens.conceptor.positions import Positions
from varilens.conceptor.steering import Rule, Steer
from varilens.core.checks import whole_number
from varilens.core.errors import InputError, warn
from varilens.models.model import Model
from varilens.report.parts import Names, listed
from varilens.studies.common.axes import AxesStudy, axes_at, layers_of
from varilens.studies.common.inputs import layer_list
from varilens.studies.lens.sources import named_labels

Layers = int | Sequence[int] | None


@dataclass(frozen=True, eq=False)
class Aim:
    toward: str
    layers: tuple[int, ...]
    steers: Callable[[float], list[Steer]]
    concept: Concept | None = None
    axis: int | None = None


def aim_at_concept(
    model: Model,
    concept: Concept,
    layer: Layers,
    rule: Rule,
    toward: str | None,
    positions: Positions,
) -> Aim:
    if layer is None and concept.layer is None:
        raise InputError(f"the concept recommends no layer; choose from {sorted(concept.layers)}")
    layers = layer_list(model, concept.layer if layer is None else layer)
    label = concept.label(toward, pooled=rule != "add")

    def steers(t: float) -> list[Steer]:
        return [concept.steer(rule, t, toward=label, layer=n, positions=positions) for n in layers]

    return Aim(label, tuple(layers), steers, concept)


def aim_at_axis(
    model: Model,
    study: AxesStudy,
    names: Names,
    axis: int | None,
    layer: Layers,
    rule: Rule,
    positions: Positions,
) -> Aim:
    if layer is None and len(layers_of(study)) > 1:
        raise InputError(f"say which layer to steer: one of {listed(layers_of(study))}")
    layers = layer_list(model, layers_of(study) if layer is None else layer)
    found = [axes_at(study, n, model) for n in layers]
    number = whole_number(axis, "axis", 0, len(found[0].labels) - 1)
    if noisy := [axes.frame.layer for axes in found if axes.noise[number]]:
        warn(f"axis {number} is noise at layer {listed(noisy)}, so it may stand for nothing")

    def steers(t: float) -> list[Steer]:
        return [Steer(rule, axes.frame.axis(number), t, positions=positions) for axes in found]

    return Aim(named_labels(found[0], names)[number], tuple(layers), steers, axis=number)
