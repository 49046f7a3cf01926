"""A labelled concept, layer by layer: all that steering toward a label needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from varilens.conceptor.conceptor import Conceptor
from varilens.conceptor.steering import RULES, Positions, Rule, Steer
from varilens.core.checks import one_of, real_number
from varilens.core.errors import InputError
from varilens.core.rows import Rows
from varilens.store import schemas
from varilens.store.layout import stored_as


@stored_as(schemas.CONCEPT_LAYER)
@dataclass(frozen=True, eq=False)
class ConceptLayer:
    """A concept at one layer, in the trained coordinates.

    Attributes:
        arrow: The first contrasted class's mean less the second's, of length d.
        pooled: The conceptor of those two classes together.
        classes: Each label's own conceptor.
    """

    arrow: Rows
    pooled: Conceptor
    classes: dict[str, Conceptor]


@stored_as(schemas.CONCEPT)
@dataclass(frozen=True, eq=False)
class Concept:
    """Arrows and conceptors by layer, in the trained coordinates.

    Attributes:
        contrast: The two labels that are compared.
        layers: The arrow and conceptors at each layer studied.
        layer: The recommended layer, or None if there is none.
    """

    contrast: tuple[str, ...]
    layers: dict[int, ConceptLayer]
    layer: int | None

    def steer(
        self,
        rule: Rule = "add",
        strength: float = 1.0,
        *,
        toward: str | None = None,
        layer: int | None = None,
        positions: Positions = "all",
    ) -> Steer:
        """Make a steering rule toward a label.

        Args:
            rule: "add" follows the arrow, and "amplify" and "filter" use the label's own conceptor
                and centre. "interpolate" and "replace" have no centre, so they use its uncentred
                conceptor.
            strength: As for `Steer`.
            toward: A label; by default the first of `contrast`. "pooled" uses the conceptor of
                both classes, which has no direction, and so does not suit "add".
            layer: By default the recommended one.
            positions: As for `Steer`.

        Returns:
            A `Steer` to give to a model.
        """
        one_of(rule, "rule", RULES)
        layer = self.layer if layer is None else layer
        if layer not in self.layers:
            raise InputError(f"choose a layer that the concept holds: {sorted(self.layers)}")
        found = self.layers[layer]
        if rule in ("ablate", "clamp"):
            raise InputError(f'"{rule}" is for an axis of a lens, table or layer, not a concept')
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
        """Look up a label, whatever its case.

        Args:
            asked: The label, or None for the first of `contrast`.
            pooled: Accept "pooled" too.

        Returns:
            The label as the concept spells it.
        """
        known = list(next(iter(self.layers.values())).classes)
        if pooled:
            known.append("pooled")
        # Reversed, so that the earlier of two labels that differ only in case is chosen.
        spellings = {label.casefold(): label for label in reversed(known)}
        asked = self.contrast[0] if asked is None else str(asked)
        return one_of(spellings.get(asked.casefold(), asked), "toward", known)


def fit_layer(rows: Rows, labels: Sequence[str], contrast: Sequence[str]) -> ConceptLayer:
    """Fit the arrow and conceptors to one layer's rows, which have a label each."""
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
