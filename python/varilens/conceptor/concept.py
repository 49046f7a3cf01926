"""A labelled concept, layer by layer: all that steering toward a label needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from varilens.conceptor.conceptor import Conceptor
from varilens.conceptor.steering import RULES, Steer
from varilens.core.checks import one_of, real_number
from varilens.core.errors import InputError
from varilens.core.rows import Rows


@dataclass(frozen=True, eq=False)
class ConceptLayer:
    """`arrow` is the first contrasted class's mean less the second's; `pooled` fits both."""

    arrow: Rows
    pooled: Conceptor
    classes: dict[str, Conceptor]


@dataclass(frozen=True, eq=False)
class Concept:
    """Arrows and conceptors by layer, in the trained coordinates. `layer` is the one to use."""

    contrast: tuple[str, ...]
    layers: dict[int, ConceptLayer]
    layer: int | None

    def steer(
        self,
        rule: str = "add",
        strength: float = 1.0,
        *,
        toward: str | None = None,
        layer: int | None = None,
        positions: str = "all",
    ) -> Steer:
        """A steering rule toward a label, by default the first of `contrast`.

        "add" follows the arrow, and "amplify" and "filter" use the label's own conceptor and
        centre. "interpolate" and "replace" have no centre, so they use its uncentred conceptor.
        `toward="pooled"` uses the conceptor of both classes, which has no direction.
        """
        one_of(rule, "rule", RULES)
        layer = self.layer if layer is None else layer
        if layer not in self.layers:
            raise InputError(f"choose a layer that the concept holds: {sorted(self.layers)}")
        found = self.layers[layer]
        label = self.label(toward, pooled=rule != "add")
        if rule == "add":
            away = self.contrast[1] if label == self.contrast[0] else self.contrast[0]
            arrow = found.classes[label].center - found.classes[away].center
            by = replace(found.arrow, values=arrow)
            return Steer(rule, by, real_number(strength, "strength"), layer, positions)
        conceptor = found.classes.get(label, found.pooled)
        if rule in ("interpolate", "replace"):
            conceptor = conceptor._uncentered()
        return Steer(rule, conceptor, strength, layer, positions)

    def label(self, asked: str | None, *, pooled: bool = False) -> str:
        """The label as the concept spells it, whatever its case."""
        known = [*next(iter(self.layers.values())).classes, *["pooled"] * pooled]
        spellings = {label.casefold(): label for label in reversed(known)}
        asked = self.contrast[0] if asked is None else str(asked)
        return one_of(spellings.get(asked.casefold(), asked), "toward", known)


def fit_layer(rows: Rows, labels: Sequence[str], contrast: Sequence[str]) -> ConceptLayer:
    rows = replace(rows, values=rows.trained().astype(np.float64), basis=None)
    names = np.array(labels)
    classes = {}
    for label in dict.fromkeys([*contrast, *labels]):
        try:
            classes[label] = Conceptor.fit(rows[names == label])
        except InputError as error:
            raise InputError(
                f"the examples labelled {label!r}, at layer {rows.layer}: {error}"
            ) from None
    arrow = classes[contrast[0]].center - classes[contrast[1]].center
    pooled = Conceptor.fit(rows[np.isin(names, contrast)])
    return ConceptLayer(replace(rows, values=arrow), pooled, classes)
