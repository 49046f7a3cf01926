"""What a layer's axes are like: how sparse, where they fire, and what they make the model say."""

from functools import partial

import numpy as np

from varilens.axes.contexts import AFTER, BEFORE, first_occurrences
from varilens.axes.lens_fit import Fit, scoring
from varilens.core.accumulators import Kurtosis, Poles
from varilens.core.arrays import Matrix, Vector, row_blocks, unit_rows
from varilens.core.products import matmul
from varilens.core.ranking import Ranking, ranked, stacked
from varilens.corpus.chunks import Chunks
from varilens.corpus.states import Corpus
from varilens.models.interface import Readout
from varilens.studies.lens.findings import Excerpts

_HIGHEST, _LOWEST, _PROMOTED = 16, 6, 10
_NULL_DIRECTIONS, _NULL_QUANTILE = 512, 0.99


def kurtosis_and_null(chunks: Chunks, held: Vector, fit: Fit, seed: int) -> tuple[Vector, float]:
    """Each axis's excess kurtosis on the held-out rows, and what random directions reach there."""
    whiten, width = fit.whitening.live, len(fit.live)
    draws = np.random.default_rng(seed).normal(size=(_NULL_DIRECTIONS, whiten.shape[1]))
    columns = np.hstack([fit.projection, matmul(whiten, unit_rows(draws).T)])
    score = scoring(fit.whitening.mean, columns)
    kurtosis = chunks.accumulated(
        held,
        partial(Kurtosis, np.zeros(columns.shape[1], np.float32)),
        lambda total, rows, _: total.add(score(rows)),
    )
    axes, null = np.split(kurtosis.finish(), [width])
    return np.where(fit.live, axes, 0), float(np.quantile(null, _NULL_QUANTILE))


def extremes(chunks: Chunks, text: Corpus, chosen: Vector, fit: Fit) -> tuple[Excerpts, Excerpts]:
    """Each axis's highest and lowest places. A repeated line is shown only once."""
    score = scoring(fit.whitening.mean, fit.projection)
    top, bottom = chunks.accumulated(
        first_occurrences(text, chosen),
        partial(Poles, len(fit.live), _HIGHEST, _LOWEST),
        lambda poles, rows, places: poles.add(score(rows), places),
    ).finish()
    return _excerpts(text, top), _excerpts(text, bottom)


def promoted_tokens(directions: Matrix, readout: Readout) -> tuple[Ranking, Ranking]:
    """The tokens whose logits each direction raises most, and lowers most, beside the average."""
    mixed = matmul(directions, readout.mixing).astype(np.float32)
    raised, lowered = [], []
    # Each block reads the whole table, so it should not be small.
    for block in row_blocks(len(mixed), readout.table.shape[1]):
        effects = matmul(mixed[block], readout.table)
        effects -= effects.mean(axis=1, keepdims=True)  # a shift of every logit changes nothing
        raised.append(ranked(effects, _PROMOTED))
        lowered.append(ranked(np.negative(effects, out=effects), _PROMOTED))
    lowest = stacked(lowered)
    return stacked(raised), Ranking(lowest.ids, -lowest.values)


def _excerpts(text: Corpus, ranking: Ranking) -> Excerpts:
    around = ranking.ids[..., None] + np.arange(-BEFORE, AFTER + 1)
    places = around.clip(0, len(text.ids) - 1)
    inside = (places == around) & (text.window[places] == text.window[ranking.ids][..., None])
    return Excerpts(np.where(inside, text.ids[places], -1).astype(np.int32), ranking.values)
