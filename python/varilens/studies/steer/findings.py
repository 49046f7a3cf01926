"""What a steered model wrote."""

from dataclasses import dataclass

from varilens.conceptor.concept import Concept
from varilens.conceptor.steering import Rule
from varilens.store import schemas
from varilens.store.layout import stored_as


@stored_as(schemas.CONTINUATION)
@dataclass(frozen=True)
class Continuation:
    """What the model wrote after one prompt.

    Attributes:
        prompt: As given. A chat has a line such as "user: Hello" for each message.
        strength: None for the plain model.
        text: The continuation alone.
        perplexity: Of the text under the plain model; None if it is empty.
    """

    prompt: str
    strength: float | None
    text: str
    perplexity: float | None


@dataclass(frozen=True, eq=False, repr=False)
class SteerFindings:
    """Continuations over a range of strengths.

    Attributes:
        concept: The arrows and conceptors that were used; None for an axis.
        rule: See `Steer`.
        toward: The label, of the class or of the axis.
        layers: Where the stream was changed.
        continuations: For each prompt, the plain model's and then each strength's.
        axis: The number of the axis, if one was steered.
    """

    concept: Concept | None
    rule: Rule
    toward: str
    layers: tuple[int, ...]
    continuations: tuple[Continuation, ...]
    axis: int | None
