"""How far steering one concept moves the others, with and without holding them."""

from collections.abc import Sequence
from dataclasses import replace

from varilens.core.arrays import Vector, unit_rows
from varilens.steering.concept import Concept
from varilens.steering.steer import Steer, trained_map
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
    return unit_rows(trained_map(concept.steer(toward=toward, layer=layer)).shift[None])[0]
