"""Every steering rule as an affine map of the stream, in the trained coordinates."""

from typing import Any, NamedTuple

import numpy as np

from varilens.conceptor.conceptor import Conceptor
from varilens.conceptor.erasure import Eraser
from varilens.core.arrays import Matrix, Vector, reciprocal, row_span
from varilens.core.products import matmul
from varilens.core.rows import Rows
from varilens.steering.axis import Axis


class Affine(NamedTuple):
    """h ↦ keep·h + h @ read @ write + shift, where read is d × k and write is k × d."""

    keep: float
    read: Matrix
    write: Matrix
    shift: Vector

    def apply(self, rows: Matrix) -> Matrix:
        return self.keep * rows + matmul(matmul(rows, self.read), self.write) + self.shift

    def then(self, later: "Affine") -> "Affine":
        write = later.keep * self.write + self.write @ later.read @ later.write
        return Affine(
            self.keep * later.keep,
            np.hstack([self.read, later.read]),
            np.vstack([write, self.keep * later.write]),
            later.apply(self.shift[None])[0],
        )

    def holding(self, arrows: Matrix) -> "Affine":
        """The nearest change that leaves a state's projection on each of these rows as it was."""
        span = row_span(arrows)
        read, write = self.read, self.write - self.write @ span.T @ span
        if self.keep != 1:  # give back what scaling the state takes from the span
            read, write = np.hstack([read, span.T]), np.vstack([write, (1 - self.keep) * span])
        return Affine(self.keep, read, write, self.shift - self.shift @ span.T @ span)


def affine_of(rule: str, by: Any, t: float) -> Affine:
    """`by` is as `checked_operands` gives it."""
    if isinstance(by, Axis):
        return _along(rule, t, by.direction, by.reader, float(by.mean @ by.reader))
    if isinstance(by, Rows):
        arrow = by.trained()[0].astype(np.float64)
        return _along(rule, t, arrow, arrow * reciprocal(arrow @ arrow), 0)
    if isinstance(by, Eraser):
        return Affine(1.0, by.read, -t * by.write, t * by.mean @ by.read @ by.write)
    if rule == "difference":
        toward, away = _times(by[0], t), _times(by[1], -t)
        read, write = np.hstack([toward.read, away.read]), np.vstack([toward.write, away.write])
        return Affine(1 + toward.keep + away.keep, read, write, toward.shift)
    if rule == "affine":
        target, source = by[0], by[1].trained()[0]
        shift = target.trained_center - t * target.spectrum.apply(source)
        return _times(target, t)._replace(shift=shift)
    scaled, centre = _times(by, t), by.trained_center
    keep, shift = {
        "amplify": (1.0, -t * by.spectrum.apply(centre)),
        "filter": (1 - t, t * (centre - by.spectrum.apply(centre))),
        "interpolate": (1 - t, scaled.shift),
        "replace": (0.0, scaled.shift),
    }[rule]
    return scaled._replace(keep=keep + scaled.keep, shift=shift)


def _times(conceptor: Conceptor, t: float) -> Affine:
    """h ↦ t·hC. The part of C that is `rest` times the identity goes in `keep`."""
    spectrum = conceptor.spectrum
    write = t * (spectrum.gains - spectrum.rest)[:, None] * spectrum.directions
    return Affine(t * spectrum.rest, spectrum.directions.T, write, np.zeros(spectrum.width))


def _along(rule: str, t: float, direction: Vector, reader: Vector, centre: float) -> Affine:
    """A rule for one direction, on which a state scores h @ reader − centre."""
    if rule == "add":
        return Affine(1.0, np.zeros((len(reader), 0)), np.zeros((0, len(reader))), t * direction)
    share, target = (t, 0.0) if rule == "ablate" else (1.0, t)
    shift = share * (centre + target) * direction
    return Affine(1.0, reader[:, None], -share * direction[None], shift)
