"""A logit as a sum. Once the final norm's scale is known, it is linear in the last state."""

from dataclasses import dataclass

import numpy as np

from varilens.axes.axes import Axes
from varilens.core.arrays import Matrix, Vector
from varilens.core.products import matmul
from varilens.models.interface import Readout


@dataclass(frozen=True, eq=False)
class Gap:
    """One token's logit less any other's, as a function of last states, in float64."""

    readout: Readout
    reading: Matrix  # width × tokens
    biases: Vector
    signs: Vector

    @classmethod
    def of(cls, readout: Readout, tokens: list[int]) -> "Gap":
        columns = readout.table[:, tokens].astype(np.float64)
        biases = readout.shift @ columns + (0 if readout.bias is None else readout.bias[tokens])
        signs = np.array([1.0, -1.0])[: len(tokens)]
        return cls(readout, matmul(readout.mixing, columns), biases, signs)

    def __call__(self, finals: Matrix) -> Vector:
        return self.readout.capped(self._uncapped(finals)) @ self.signs

    def split(
        self, axes: Axes, state: Vector, final: Vector, is_last: bool
    ) -> tuple[Vector, dict[str, float]]:
        """What each axis of `state` adds, and the other parts, each from its own definition."""
        direction = self.readout.scale(final[None])[0] * (self.reading @ self.signs)
        scores = axes.scores(state[None])
        parts = {"mean": axes.center @ direction, "biases": self.biases @ self.signs}
        if not is_last:
            parts["later blocks"] = (final - state) @ direction
        if scores.size < len(state):
            outside = state - axes.center - matmul(scores, axes.directions)[0]
            parts["outside the axes"] = outside @ direction
        if self.readout.cap:
            uncapped = self._uncapped(final[None])[0]
            parts["soft cap"] = (self.readout.capped(uncapped) - uncapped) @ self.signs
        contributions = scores[0] * matmul(axes.directions, direction[:, None])[:, 0]
        return contributions, {name: float(value) for name, value in parts.items()}

    def _uncapped(self, finals: Matrix) -> Matrix:
        return self.readout.scale(finals)[:, None] * (finals @ self.reading) + self.biases
