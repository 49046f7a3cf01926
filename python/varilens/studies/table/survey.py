"""All that one pass over the tokens' loadings collects."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from varilens.core.accumulators import GatheredRows, Mean, Poles
from varilens.core.arrays import Indices, Matrix, reciprocal
from varilens.core.ranking import Ranking, largest_in_size, ranked

_TOP, _BOTTOM, _PER_TOKEN, _RELATED = 20, 10, 6, 5


@dataclass(frozen=True, eq=False)
class Survey:
    """`word_scores` is words × axes. The rest are as in `TableFindings`."""

    top: Ranking
    bottom: Ranking
    token_axes: Ranking
    related: Ranking
    word_scores: Matrix


class Surveyor:
    """The accumulator of a `Survey`. `words` are the ids of the tokens whose loadings it keeps."""

    def __init__(self, axes: int, words: Indices) -> None:
        self._words = words
        self._count = 0
        self._poles = Poles(axes, _TOP, _BOTTOM)
        self._largest_axes, self._largest_loadings = GatheredRows(), GatheredRows()
        self._word_scores = GatheredRows()
        self._mean_square, self._square_products = Mean(axes), np.zeros((axes, axes))

    def add(self, loadings: Matrix, ids: Indices) -> Self:
        self._count += len(ids)
        self._poles.add(loadings, ids)
        largest = largest_in_size(loadings, _PER_TOKEN)
        self._largest_axes.add(largest.ids, ids)
        self._largest_loadings.add(largest.values, ids)
        is_word = np.isin(ids, self._words)
        self._word_scores.add(loadings[is_word].astype(np.float32, copy=False), ids[is_word])
        squares = loadings * loadings
        self._mean_square.add(squares)
        # Within a batch the loadings' own precision is enough, and BLAS uses the symmetry.
        self._square_products += squares.T @ squares
        return self

    def merge(self, other: "Surveyor") -> Self:
        self._count += other._count
        self._poles.merge(other._poles)
        self._largest_axes.merge(other._largest_axes)
        self._largest_loadings.merge(other._largest_loadings)
        self._word_scores.merge(other._word_scores)
        self._mean_square.merge(other._mean_square)
        self._square_products += other._square_products
        return self

    def finish(self) -> Survey:
        mean = self._mean_square.finish()
        covariance = self._square_products / self._count - np.outer(mean, mean)
        scale = reciprocal(np.sqrt(np.abs(np.diag(covariance))))
        correlations = covariance * scale * scale[:, None]
        np.fill_diagonal(correlations, -2)  # below any correlation, so an axis ranks itself last
        return Survey(
            *self._poles.finish(),
            token_axes=Ranking(self._largest_axes.finish(), self._largest_loadings.finish()),
            related=ranked(correlations, _RELATED),
            word_scores=self._word_scores.finish("F"),  # they are read an axis at a time
        )
