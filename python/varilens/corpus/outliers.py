"""States so long that a few of them would decide the mean, and through it every axis."""

import numpy as np

from varilens.core.arrays import Vector, row_lengths
from varilens.corpus.chunks import Chunks
from varilens.corpus.states import Corpus

OUTLIER_RATIO = 10
OUTLIER_RULE = f"over {OUTLIER_RATIO} times the median length"


def find_outliers(chunks: Chunks, corpus: Corpus) -> Vector:
    """Whether each row is a kept one that is too long. Rows of zeros do not lower the median."""
    none = np.zeros(len(corpus.kept), bool)
    if corpus.keeps_outliers:
        return none
    lengths = chunks.gathered(~none, lambda rows: row_lengths(rows).astype(np.float32))
    usable = corpus.kept & (lengths > 0)
    if not usable.any():
        return none
    return usable & (lengths > OUTLIER_RATIO * np.median(lengths[usable], overwrite_input=True))
