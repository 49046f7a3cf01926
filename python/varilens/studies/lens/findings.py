"""What a lens holds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from varilens.axes.axes import caption
from varilens.axes.contexts import Context, context_writer
from varilens.axes.labels import labels_of
from varilens.core.arrays import Indices, Matrix, Vector, read_only
from varilens.core.basis import Basis, fingerprint_of
from varilens.core.checks import one_of, whole_number
from varilens.core.errors import InputError
from varilens.core.ranking import Ranking

End = Literal["top", "bottom"]
SAME_AXIS = 0.5  # from this `match` on, an axis is taken to carry on from the layer before


@dataclass(frozen=True, eq=False)
class Excerpts:
    """The places in the corpus where each axis is most extreme, the furthest first.

    Attributes:
        ids: Axes × places × 14 token ids: ten before the token, itself, and three after it. Beyond
            the ends of its window, or of what the lens quotes, they are −1.
        scores: Axes × places, in standard deviations.
    """

    ids: Indices
    scores: Matrix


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
        top: Each axis's 16 highest places; `bottom` has its 6 lowest.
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
    def noise(self) -> Vector:
        """Whether each axis is no sparser on held-out text than the null, or is not live."""
        return ~self.live | (self.kurtosis <= self.null_kurtosis)


def _labels_of(layer: LensLayer, tokens: tuple[str, ...]) -> list[str]:
    promoted = None if layer.promotes is None else layer.promotes.ids
    return labels_of(tokens, layer.top.ids, layer.top.scores, promoted, layer.noise)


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
            the token alone says too little. "…" stands for many others. Empty if the axis is noise.
        """
        found, axis = self._at(layer), self._axis(axis)
        if layer not in self._labels:
            self._labels[layer] = _labels_of(found, self.tokens)
        return self._labels[layer][axis]

    def contexts(self, axis: int, layer: int, end: End = "top") -> list[Context]:
        """Read the text where an axis is highest, or with "bottom" lowest.

        Returns:
            Each place's `before`, `token`, `after` and `score`, the most extreme first.
        """
        one_of(end, "end", get_args(End))
        found, axis = self._at(layer), self._axis(axis)
        excerpts = found.top if end == "top" else found.bottom
        return list(map(self._writer, excerpts.ids[axis].tolist(), excerpts.scores[axis].tolist()))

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
