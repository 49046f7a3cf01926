"""What an explanation holds, and what its page, terminal and tables pick out of it."""

import json
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from varilens.axes.axes import caption, hedged
from varilens.axes.contexts import Context
from varilens.causes.comparison import Part
from varilens.core.arrays import Indices, Matrix, Vector
from varilens.core.errors import InputError

STRONGEST = 5  # axes for each token and layer
CELL_AXES = 4  # the same in the map of causes
_LEAST_SCALE = 4  # standard deviations, so that an axis with only small scores looks pale


@dataclass(frozen=True, eq=False, repr=False)
class ExplainedLayer:
    """A text on the axes of one layer.

    Attributes:
        scores: Tokens × axes, in standard deviations from the mean, in float32.
        outliers: Whether each token is the first, or has a state over 10 times the median length.
            Their scores are as exact as any, but they do not set the scale of the colours.
        labels: Each axis's label, or your name for it. Empty for noise that you have not named.
        noise: Whether each axis is no better than chance.
        fingerprint: Identifies the axes, so that names for them cannot land on others.
        holds_from: The score from which each label fits most held-out tokens, if that was measured.
    """

    scores: Matrix
    outliers: Vector
    labels: tuple[str, ...]
    noise: Vector
    fingerprint: str
    holds_from: Vector | None = None

    def caption(self, axis: int, score: float) -> str:
        """An axis's label, marked if it is noise or is not known to hold at that score."""
        return hedged(caption(self.labels[axis], self.noise[axis]), self.floor(axis), score)

    def floor(self, axis: int) -> float:
        """The score from which an axis's label is shown as a fact."""
        return -math.inf if self.holds_from is None else float(self.holds_from[axis])

    def page_label(self, axis: int) -> tuple[str, str]:
        """What `hedged` in report/assets/tokens.js takes. JSON has no number for infinity."""
        return self.caption(axis, math.inf), json.dumps(self.floor(axis))


@dataclass(frozen=True)
class Candidate:
    """A token that might come next.

    Attributes:
        id: Its row in the table.
        text: As the tokenizer spells it, with any leading space.
        probability: That the model gives it.
        rank: 1 for the likeliest.
    """

    id: int
    text: str
    probability: float
    rank: int


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """The gap between two logits, taken apart. The final norm's scale is held as it was.

    Attributes:
        target: The token whose logit it is, less that of `versus`, or else less the mean logit.
        likeliest: The model's own first few choices.
        total: The gap.
        mean_logit: Over the vocabulary. None with `versus`; and before format 3, where `total` is
            the logit itself.
        contributions: What each axis adds by the direct path, in float64.
        parts: The rest, by name: "mean" and "biases", and where they apply "later blocks",
            "outside the axes" and "soft cap".
        ablations: For the top axes of an earlier layer, how far the total falls when the model is
            run with that axis at its mean at the last token.
    """

    target: Candidate
    versus: Candidate | None
    likeliest: tuple[Candidate, ...]
    total: float
    mean_logit: float | None
    contributions: Vector
    parts: dict[str, float]
    ablations: dict[int, float]


@dataclass(frozen=True)
class Neuron:
    """A `neuron` of a `block`'s MLP, and what it `adds` to a cause's score."""

    block: int
    neuron: int
    adds: float


@dataclass(frozen=True, eq=False)
class Cause:
    """One axis at one token and layer.

    Attributes:
        layer: The stream after this many blocks.
        position: Of the token, from 0.
        axis: Its number.
        label: Its label, or your name for it, with ? if neither score is one at which it holds.
        score: In standard deviations, and likewise its `baseline`.
        estimate: The fall in `total` if the score went to its baseline, by the gradient.
        measured: The fall when the model is run so.
        dependents: For the later causes that then lose a fifth or more of their own departure
            from the baseline, by their index in `causes`: the share that they lose.
        heads: Blocks × heads: exactly what each adds to the score, less what it adds in any
            contrast. Likewise `mlps`, for each block, and `neurons`, for the few that add most.
            The rest is from embeddings, biases and the mean. None if the model has no such parts.
    """

    layer: int
    position: int
    axis: int
    label: str
    score: float
    baseline: float
    estimate: float
    measured: float
    dependents: dict[int, float] = field(repr=False)
    heads: Matrix | None = field(repr=False)
    mlps: Vector | None = field(repr=False)
    neurons: tuple[Neuron, ...] = field(repr=False)


@dataclass(frozen=True)
class Together:
    """The fall `measured` with a `layer`'s best `nodes` at baseline, and with `random` axes."""

    layer: int
    nodes: int
    measured: float
    random: float


@dataclass(frozen=True, eq=False)
class Contrast:
    """The text whose scores are the baselines.

    Attributes:
        tokens: Its tokens' text.
        partners: For each token of the explained text, its position here, or −1.
        total: The target's lead after it.
    """

    tokens: tuple[str, ...]
    partners: Indices
    total: float


@dataclass(frozen=True, eq=False, repr=False)
class Causes:
    """`ExplainFindings` describes the first six."""

    causes: tuple[Cause, ...]
    effects: dict[int, Matrix]
    heads: Matrix
    mlps: Vector
    parts: tuple[Part, ...]
    together: tuple[Together, ...]
    contexts: dict[int, dict[int, tuple[Context, ...]]]  # by layer and axis, for the page
    contrast: Contrast | None


@dataclass(frozen=True, eq=False, repr=False)
class ExplainFindings:
    """A text, read on a study's axes.

    Attributes:
        tokens: The text of each of its tokens.
        layers: Its scores at each layer that has axes, by the layer's number, rising.
        layer: The one that is shown first, and that any target is split over.
        axis: The one that colours the tokens.
        split: All that was found about the target, or None without one.
        found: Its causes, if they were looked for.
    """

    tokens: tuple[str, ...]
    layers: dict[int, ExplainedLayer]
    layer: int
    axis: int
    split: Split | None
    found: Causes | None

    @property
    def causes(self) -> tuple[Cause, ...]:
        """The nodes with the largest estimates, measured; the largest measured fall first."""
        return self._required_causes().causes

    @property
    def effects(self) -> dict[int, Matrix]:
        """By layer, tokens × axes: the estimated fall in `total` with a score at its baseline."""
        return self._required_causes().effects

    @property
    def heads(self) -> Matrix:
        """Blocks × heads: the same for a head's output at every token."""
        return self._required_causes().heads

    @property
    def mlps(self) -> Vector:
        """The same for each block's MLP."""
        return self._required_causes().mlps

    @property
    def parts(self) -> tuple[Part, ...]:
        """The heads and MLPs with the largest estimates, measured; the largest fall first."""
        return self._required_causes().parts

    @property
    def together(self) -> tuple[Together, ...]:
        """At the first cause's layer, what 1, 3, 10 and 30 nodes do at once, beside a control."""
        return self._required_causes().together

    @property
    def contributions(self) -> Vector:
        """What each axis of `layer` adds to the total. It needs a target, as do the next two."""
        return self._required_split().contributions

    @property
    def remainder(self) -> float:
        """The sum of `split.parts`. With the contributions, it makes up the total."""
        return math.fsum(self._required_split().parts.values())

    @property
    def total(self) -> float:
        """The target's logit, less that of `versus`, or else less the mean logit."""
        return self._required_split().total

    def _required_causes(self) -> Causes:
        if self.found is None:
            raise InputError("no causes were looked for; give explain a target, and causes above 0")
        return self.found

    def _required_split(self) -> Split:
        if self.split is None:
            raise InputError("no logit was split; give explain a target, such as target=' Paris'")
        return self.split


class Term(NamedTuple):
    """A term of the total: an axis, or with `axis` None a part of the rest."""

    axis: int | None
    label: str
    score: float | None
    contribution: float
    fall_if_ablated: float | None = None


def terms(why: ExplainFindings, split: Split, count: int) -> tuple[list[Term], list[Term]]:
    """The `count` largest axes, or all that were ablated; and the rest of the total."""
    read, adds = why.layers[why.layer], split.contributions
    order = np.argsort(-np.abs(adds), kind="stable")
    top, others = np.split(order, [max(count, len(split.ablations))])
    axes = [
        Term(j, read.caption(j, score), score, float(adds[j]), split.ablations.get(j))
        for j, score in zip(top.tolist(), read.scores[-1, top].tolist(), strict=True)
    ]
    rest = {f"{len(others):,} other axes": float(adds[others].sum())} if len(others) else {}
    return axes, [Term(None, name, None, value) for name, value in (rest | split.parts).items()]


def full_colour(read: ExplainedLayer, axis: int) -> float:
    """The score that gets the deepest colour: the largest in size, leaving out outliers."""
    return float(np.abs(read.scores[~read.outliers, axis]).max(initial=_LEAST_SCALE))
