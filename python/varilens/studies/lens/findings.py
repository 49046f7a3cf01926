"""What a lens holds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from varilens.axes import label_range
from varilens.axes.axes import caption
from varilens.axes.contexts import Context, context_writer
from varilens.axes.labels import labels_of
from varilens.core.arrays import Indices, Matrix, Vector, read_only
from varilens.core.basis import Basis, fingerprint_of
from varilens.core.checks import one_of, whole_number
from varilens.core.errors import InputError
from varilens.core.ranking import Ranking

End = Literal["top", "ranges", "bottom"]
RANGES, IN_EACH_RANGE = ((4, 8), (2, 4), (1, 2)), 3  # of ordinary scores, in standard deviations
SHADES_PER_SD = 4
SAME_AXIS = 0.5  # from this `match` on, an axis is taken to carry on from the layer before


@dataclass(frozen=True, eq=False)
class Excerpts:
    """Some places in the corpus for each axis.

    Attributes:
        ids: Axes × places × 14 token ids: ten before the token, itself, and three after it. Beyond
            the ends of its window, or of what the lens quotes, they are −1.
        scores: Axes × places, in standard deviations. NaN where there is no place.
        shades: Each token's score, in quarters of a standard deviation. None before format 3.
    """

    ids: Indices
    scores: Matrix
    shades: Matrix | None


@dataclass(frozen=True, eq=False, repr=False)
class LensLayer:
    """All d axes of one layer, numbered from 0, in the trained coordinates.

    A state h scores (h − mean) @ projection, and h = mean + scores @ directions, whatever h is. On
    the fitted text the scores are uncorrelated, with mean 0 and standard deviation 1.

    Attributes:
        layer: The stream after this many blocks.
        mean: Of length d.
        projection: d × d. Each axis is signed so that its longer tail is the positive one.
        live: Whether the layer varies along each axis. The others are not rotated, and their unit
            is the median live direction's standard deviation.
        kurtosis: Each axis's excess kurtosis on held-out text, without its most extreme token; 0
            where it is not live.
        null_kurtosis: The 99th percentile of the same, over random whitened directions.
        match: The size of each axis's correlation with the axis of its number in the lens's layer
            before. None in the first.
        top: Each axis's 16 highest places, and `bottom` its 6 lowest. While there are others, at
            most a quarter are from one document. `ranges` has held-out ones from each of RANGES.
        histogram: Axes × 24: the held-out tokens in each standard deviation from −6 to 18, and
            `fitting` those of them that fit the label. Like the next, None before format 3.
        dense: The labels of the axes that are not sparse, and yet can be predicted.
        labels: Only in a lens that was exported. Otherwise they are made from `top`.
        promotes: The 10 tokens whose logits each axis raises most, by the direct path, and by how
            much before the final norm's scaling; likewise `suppresses`. None without logits.
        rows: How many states were fitted; `held_out` more were kept back, and `outliers` left out.
        steps: How many the rotation took.
    """

    layer: int
    mean: Vector
    projection: Matrix
    live: Vector
    kurtosis: Vector
    null_kurtosis: float
    match: Vector | None
    top: Excerpts
    bottom: Excerpts
    promotes: Ranking | None
    suppresses: Ranking | None
    rows: int
    held_out: int
    outliers: int
    steps: int
    ranges: Excerpts | None = None
    histogram: Matrix | None = None
    fitting: Matrix | None = None
    dense: dict[int, str] | None = None
    labels: tuple[str, ...] | None = None

    @cached_property
    def directions(self) -> Matrix:
        """d × d, the inverse of `projection`. Row j is one standard deviation along axis j."""
        return read_only(np.linalg.inv(self.projection.astype(np.float64)))

    @cached_property
    def basis(self) -> Basis:
        """The axes as coordinates for the model, d × d, with their labels."""
        tokens = vars(self).get("_tokens")  # its lens lends them
        labels = () if tokens is None else map(caption, _labels_of(self, tokens), self.noise)
        return Basis(self.projection, tuple(labels))

    @cached_property
    def fingerprint(self) -> str:
        """Identifies these axes, so that names for them cannot land on others."""
        return fingerprint_of(self.projection)

    @property
    def sparse(self) -> Vector:
        """Whether each axis is live, and sparser on held-out text than the null."""
        return self.live & (self.kurtosis > self.null_kurtosis)

    @property
    def noise(self) -> Vector:
        """Whether each axis is neither sparse nor dense."""
        return ~self.sparse & ~np.isin(np.arange(len(self.live)), list(self.dense or ()))

    @cached_property
    def holds_from(self) -> Vector | None:
        """The score from which each label fits most held-out tokens. None before format 3.

        It is infinite if that was never confirmed, and −∞ for an axis that is not sparse.
        """
        if self.histogram is None or self.fitting is None:
            return None
        return np.where(self.sparse, label_range.holds_from(self.histogram, self.fitting), -np.inf)


def _labels_of(layer: LensLayer, tokens: tuple[str, ...]) -> list[str]:
    if layer.labels is not None:
        return list(layer.labels)
    promoted, dense = None if layer.promotes is None else layer.promotes.ids, layer.dense or {}
    labels = labels_of(tokens, layer.top.ids, layer.top.scores, promoted, ~layer.sparse)
    return [label or dense.get(axis, "") for axis, label in enumerate(labels)]


@dataclass(frozen=True, eq=False, repr=False)
class LensFindings:
    """Axes for a model's layers. An axis keeps its number from one layer to the next.

    Attributes:
        model: The fingerprint of the model that it was fitted to.
        model_basis: A phrase that names the basis which that model was in.
        corpus: A phrase that says what the text was.
        tokens: The text of each token id.
        layers: Each layer's axes, by its number, rising.
    """

    model: str
    model_basis: str
    corpus: str
    tokens: tuple[str, ...]
    layers: dict[int, LensLayer]

    def __post_init__(self) -> None:
        for found in self.layers.values():
            vars(found)["_tokens"] = self.tokens

    def label(self, axis: int, layer: int) -> str:
        """Name an axis by the tokens that it is highest on, and those that it promotes.

        Returns:
            Such as "car · truck · vehicle → drivers · parked", or "on (after went) → stage" where
            the token alone says too little. "…" stands for many others. A dense axis has its
            high end, "↔", and its low end. Empty if the axis is noise.
        """
        found, axis = self._at(layer), self._axis(axis)
        if layer not in self._labels:
            self._labels[layer] = _labels_of(found, self.tokens)
        return self._labels[layer][axis]

    def contexts(self, axis: int, layer: int, end: End = "top") -> list[Context]:
        """Read the text where an axis is highest, or with "bottom" lowest.

        "ranges" gives held-out places at ordinary scores: three each at 4 to 8, 2 to 4, and 1 to 2.

        Returns:
            Each place's `before`, `token`, `after` and `score`, the most extreme first.
        """
        one_of(end, "end", get_args(End))
        found, axis = self._at(layer), self._axis(axis)
        if (excerpts := getattr(found, end)) is None:
            return []
        places = zip(excerpts.ids[axis].tolist(), excerpts.scores[axis].tolist(), strict=True)
        return [self._writer(ids, score) for ids, score in places if not math.isnan(score)]

    def span(self, axis: int, layer: int) -> tuple[int, int]:
        """Follow an axis through depth, while it is not noise and its `match` is at least 0.5.

        Returns:
            The layer where it appears, and the last before it fades.
        """
        self._at(layer)
        numbers = list(self.layers)
        first = last = numbers.index(layer)
        carries_on = self._carries_on[:, self._axis(axis)]
        while carries_on[first]:
            first -= 1
        while last + 1 < len(numbers) and carries_on[last + 1]:
            last += 1
        return numbers[first], numbers[last]

    @cached_property
    def _labels(self) -> dict[int, list[str]]:
        return {}

    @cached_property
    def _writer(self) -> Callable[[list[int], float], Context]:
        return context_writer(self.tokens)

    @cached_property
    def _carries_on(self) -> Matrix:
        """Layers × axes: whether each is the axis of its number in the layer before."""
        real = np.array([~found.noise for found in self.layers.values()])
        matched = np.zeros_like(real)
        for row, found in enumerate(self.layers.values()):
            if found.match is not None:
                matched[row] = real[row] & real[row - 1] & (found.match >= SAME_AXIS)
        return matched

    def _at(self, layer: int) -> LensLayer:
        if whole_number(layer, "layer", 0, 1000) not in self.layers:
            held = ", ".join(map(str, self.layers))
            raise InputError(f"this lens has no layer {layer}; it has {held}")
        return self.layers[layer]

    def _axis(self, axis: int) -> int:
        return whole_number(axis, "axis", 0, len(next(iter(self.layers.values())).mean) - 1)
