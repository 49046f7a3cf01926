"""What every method gives: scores from states, and states from scores."""

from typing import NamedTuple

import numpy as np

from varilens.core.arrays import Matrix, Vector


class Dictionary(NamedTuple):
    mean: Vector
    encoder: Matrix  # d × axes
    decoder: Matrix  # axes × d
    bias: Vector | float = 0.0
    active: int = 0  # an autoencoder keeps this many positive scores of each state; 0 is linear
    steps: int = 0
    seconds: float = 0.0  # of the process's CPU time, on one thread

    @classmethod
    def of_basis(cls, mean: Vector, encoder: Matrix, steps: int = 0) -> "Dictionary":
        decoder = np.linalg.inv(encoder.astype(np.float64))
        mean, encoder, decoder = (x.astype(np.float32) for x in (mean, encoder, decoder))
        return cls(mean, encoder, decoder, steps=steps)

    def scores(self, states: Matrix) -> Matrix:
        scores = (states - self.mean) @ self.encoder
        return largest(np.maximum(scores + self.bias, 0), self.active) if self.active else scores

    def rebuilt(self, states: Matrix, most: int | None = None) -> Matrix:
        """From all of each state's scores, or from the `most` that add the longest vectors."""
        scores = self.scores(states)
        if most:
            lengths = np.linalg.norm(self.decoder, axis=1)
            scores = largest(scores * lengths, most) / lengths
        return self.mean + scores @ self.decoder


def largest(scores: Matrix, count: int) -> Matrix:
    """Zero but for each row's `count` largest in size."""
    sizes = np.abs(scores)
    return scores * (sizes >= np.partition(sizes, -count, axis=1)[:, [-count]])
