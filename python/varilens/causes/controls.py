"""Other axes for the same states, which show how much any basis would achieve."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from varilens.axes.axes import Axes
from varilens.core.arrays import Matrix, read_only
from varilens.core.products import matmul

Control = Literal["pca", "raw", "random"]


class Frame(NamedTuple):
    """How to read k axes, and how to write them, in the trained coordinates."""

    readers: Matrix  # d × k
    directions: Matrix  # k × d


def frame_of(axes: Axes, control: Control | None = None, states: Matrix | None = None) -> Frame:
    """The axes, or a control. PCA is of a lens's own corpus, and for other axes of `states`."""
    if control is None:
        return Frame(axes.projection, axes.directions)
    if control == "random":
        rotation = random_rotation(len(axes))
        return Frame(matmul(axes.projection, rotation), matmul(rotation.T, axes.directions))
    if control == "raw":
        return Frame(np.eye(axes.width), np.eye(axes.width))
    rows = axes.directions if axes.whitened or states is None else states - states.mean(axis=0)
    components = np.linalg.eigh(matmul(rows.T, rows))[1]
    return Frame(components, components.T)


@lru_cache(maxsize=1)
def random_rotation(size: int) -> Matrix:
    return read_only(np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0])
