"""What is found of a layer."""

from dataclasses import dataclass

from varilens.axes.components import Components
from varilens.core.arrays import Vector
from varilens.rotation.indices import Simplicity
from varilens.rotation.result import Rotation


@dataclass(frozen=True, eq=False, repr=False)
class LayerFindings:
    """A layer's axes over a corpus.

    Attributes:
        axes: With their contexts, ready to score new text.
        rotation: Of the states' leading principal components.
        corpus: A phrase that says what the text was.
        rows: How many states took part.
        outliers: How many more were left out, for being over 10 times the median length. None in
            a result of format 1.
        shares: Each principal component's share of the unit rows' squared length; of length d.
        before: The indices of the components; `after` has the rotated axes'.
    """

    axes: Components
    rotation: Rotation
    corpus: str
    rows: int
    outliers: int | None
    shares: Vector
    before: Simplicity
    after: Simplicity
