"""A concept at one layer, and the operands that it supplies to the steering rules."""

from dataclasses import dataclass, replace

from varilens.conceptor.classes import ClassMoments
from varilens.conceptor.conceptor import Conceptor
from varilens.core.rows import Rows


@dataclass(frozen=True, eq=False)
class ConceptLayer:
    """A concept at one layer, in the trained coordinates.

    Attributes:
        arrow: The first contrasted class's mean less the second's, of length d.
        pooled: The conceptor of those two classes together.
        classes: Each label's own conceptor. Like those above, it is of the examples' last tokens.
        tokens: Each label's moments over its tokens, after the first and any that all examples
            begin with. None if they were not kept.
    """

    arrow: Rows
    pooled: Conceptor
    classes: dict[str, Conceptor]
    tokens: dict[str, ClassMoments] | None = None


def mean_difference(layer: ConceptLayer, toward: str, away: str) -> Rows:
    difference = layer.classes[toward].center - layer.classes[away].center
    return replace(layer.arrow, values=difference.values)


def own_conceptor(layer: ConceptLayer, toward: str, away: str) -> Conceptor:
    return layer.classes.get(toward, layer.pooled)


def uncentred_conceptor(layer: ConceptLayer, toward: str, away: str) -> Conceptor:
    return own_conceptor(layer, toward, away).uncentered()


def both_conceptors(layer: ConceptLayer, toward: str, away: str) -> tuple[Conceptor, Conceptor]:
    return layer.classes[toward], layer.classes[away]


def token_moments(layer: ConceptLayer, toward: str, away: str) -> list[ClassMoments] | None:
    if not (layer.tokens and toward in layer.tokens):
        return None
    return [layer.tokens[toward], layer.tokens[away]]
