"""A vector in the coordinates of some axes."""

from dataclasses import dataclass

from varilens.core.arrays import Vector

TOP_AXES = 5


@dataclass(frozen=True, eq=False)
class VectorReading:
    """One layer's vector, on that layer's k axes.

    Attributes:
        scores: How far adding it moves each axis, in standard deviations.
        labels: Each axis's label or name; empty if it is noise.
        fingerprint: Identifies the axes.
        inside: The share of its squared length that the axes account for; 1 for a lens.
        top_share: The share of the squared scores that the largest five have.
        null_share: The 95th percentile of the same, if the axes were rotated at random.
    """

    scores: Vector
    labels: tuple[str, ...]
    fingerprint: str
    inside: float
    top_share: float
    null_share: float


@dataclass(frozen=True, eq=False, repr=False)
class VectorFindings:
    """A steering vector, read on axes.

    Attributes:
        layers: Its reading at each layer that both have.
    """

    layers: dict[int, VectorReading]
