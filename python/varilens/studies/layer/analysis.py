"""A layer's leading components, rotated."""

from collections.abc import Callable

from varilens.axes.component_fit import States
from varilens.core.arrays import Matrix
from varilens.rotation.indices import simplicity
from varilens.rotation.result import Rotation
from varilens.studies.layer.findings import LayerFindings


def analyse_layer(
    states: States, factors: int, rotate: Callable[[Matrix], Rotation], corpus: str
) -> LayerFindings:
    directions = states.leading(factors)
    rotation = rotate(states.sample(directions))
    return LayerFindings(
        axes=states.axes(directions, rotation),
        rotation=rotation,
        corpus=corpus,
        rows=states.count,
        outliers=states.outliers,
        shares=states.shares,
        before=simplicity(rotation.loadings),
        after=simplicity(rotation.pattern),
    )
