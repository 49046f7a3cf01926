"""How far steering one concept moves the others, with and without holding them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from varilens.conceptor.concept import Concept, opposite
from varilens.conceptor.steering import Steer
from varilens.core.arrays import Vector, unit_rows
from varilens.studies.steer.findings import Leak
from varilens.studies.steer.holdout import HeldOut


def measure_leaks(
    held: Sequence[Steer], arrow: Vector, measured: Sequence[tuple[HeldOut, Concept]]
) -> tuple[Leak, ...]:
    """`arrow` is the steered concept's. Each concept was fitted without its held-out examples."""
    free, layer = [replace(steer, hold=None) for steer in held], held[0].layer or 0
    return tuple(
        Leak(
            concept=f"{part.rest.name} ({' over '.join(part.contrast)})",
            cosine=float(arrow @ unit_arrow(concept, part.contrast[0], layer)),
            free=part.gap(free),
            held=part.gap(held),
        )
        for part, concept in measured
    )


def unit_arrow(concept: Concept, toward: str, layer: int) -> Vector:
    classes = concept.layers[layer].classes
    label = toward if toward in classes else concept.contrast[0]  # "pooled" has no direction
    gap = classes[label].trained_center - classes[opposite(concept.contrast, label)].trained_center
    return unit_rows(np.atleast_2d(gap))[0]
