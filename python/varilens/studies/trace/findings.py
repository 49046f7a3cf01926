"""What a trace holds."""

from dataclasses import dataclass

from varilens.causes.comparison import Part
from varilens.core.arrays import Matrix, Vector
from varilens.studies.common.estimate import Estimate


@dataclass(frozen=True)
class RoleCause:
    """An axis of a layer, at all the tokens that have one role.

    Attributes:
        layer: The stream after this many blocks.
        role: "differing" is the tokens in which text and contrast differ, "last" the last if it
            does not, and "after" the others from the first difference on.
        axis: Its number.
        label: Its label, or your name for it.
        estimate: The mean fall in the gap if it had its score in the contrast, by the gradient.
        measured: The mean fall when the model is run so, on the first batch of the pairs.
    """

    layer: int
    role: str
    axis: int
    label: str
    estimate: float
    measured: float


@dataclass(frozen=True)
class Sufficiency:
    """What the best few nodes of a layer do on held-out pairs, as shares of the gap.

    Attributes:
        layer: The stream after this many blocks.
        control: "pca", "raw" or "random"; None for the given axes.
        nodes: How many.
        recovered: What remains when all the others are set to their mean.
        removed: What is lost when only these are.
    """

    layer: int
    control: str | None
    nodes: int
    recovered: Estimate
    removed: Estimate


@dataclass(frozen=True, eq=False, repr=False)
class TraceFindings:
    """The axes and heads that carry a behaviour.

    Attributes:
        causes: The largest measured fall first.
        heads: Blocks × heads: the mean estimated fall if that head's output were the contrast's.
        mlps: The same for each block's MLP.
        parts: The heads and MLPs with the largest estimates, measured.
        curves: For a few layers and numbers of nodes, with the controls.
        gap: On held-out pairs, the target's mean lead after the text, less after the contrast.
        chosen_on: How many pairs the causes were chosen on; `held_out` others scored them.
        left_out: The places of the pairs that were not used, by why: "wrong", "several tokens" (in
            an answer) or "no difference".
        fingerprints: Those of each layer's axes.
    """

    causes: tuple[RoleCause, ...]
    heads: Matrix
    mlps: Vector
    parts: tuple[Part, ...]
    curves: tuple[Sufficiency, ...]
    gap: float
    chosen_on: int
    held_out: int
    left_out: dict[str, tuple[str, ...]]
    fingerprints: dict[int, str]
