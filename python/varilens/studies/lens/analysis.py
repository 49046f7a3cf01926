"""A lens, one layer at a time. Each finished layer is cached, so that a killed run goes on."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from varilens.axes.contexts import excerpt_ids, first_occurrences
from varilens.axes.excerpts import Quoting, by_priority, quoted_tokens
from varilens.axes.lens_fit import Earlier, Fit, fit_layer, scoring
from varilens.core.accumulators import Kurtosis, Poles
from varilens.core.arrays import Vector, row_blocks, unit_rows
from varilens.core.errors import InputError
from varilens.core.notes import note
from varilens.core.outliers import OUTLIER_RULE
from varilens.core.products import matmul
from varilens.core.progress import progress_bar
from varilens.core.ranking import Ranking, ranked, stacked
from varilens.core.threads import thread_count
from varilens.core.version import __version__
from varilens.corpus.chunks import Chunks
from varilens.corpus.request import CorpusStates
from varilens.corpus.states import Corpus, find_outliers
from varilens.models.interface import Readout
from varilens.models.internals import readout_of, states_key
from varilens.models.model import Model
from varilens.steering.axis import basis_name
from varilens.store import cache
from varilens.store.records import load_record, save_record
from varilens.studies.lens.findings import Excerpts, LensFindings, LensLayer

TOKENS_PER_AXIS = 10  # with fewer, most axes fit single tokens of the corpus
_HELD_OUT_EVERY, _RUN = 8, 128  # one run of tokens in eight: neighbours are too alike to be a test
_HIGHEST, _LOWEST, _PROMOTED = 16, 6, 10
_NULL_DIRECTIONS, _NULL_QUANTILE = 512, 0.99
_Cached = tuple[LensLayer, tuple[Ranking, Ranking]]


def require_enough(tokens: int, width: int, source: str) -> None:
    if tokens < TOKENS_PER_AXIS * width:
        raise InputError(
            f"a lens of width {width:,} needs at least {TOKENS_PER_AXIS * width:,} tokens, and "
            f"{source} {tokens:,}; give more text, or find a few axes with `layer`"
        )


def held_out_rows(count: int) -> Vector:
    run = min(max(count // (2 * _HELD_OUT_EVERY), 1), _RUN)
    return np.arange(count) // run % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1


def analyse_lens(
    model: Model,
    states: CorpusStates,
    steps: int,
    seed: int,
    excerpts: Quoting,
    is_users: bool,
    progress: bool,
) -> LensFindings:
    text, readout = states.text, readout_of(model)
    held = held_out_rows(len(text.ids))
    settings = [list(states.chunks), steps, seed, thread_count(), __version__]
    key = cache.key_of("lens", *states_key(model), text.ids, text.window, text.kept, settings)
    layers: dict[int, LensLayer] = {}
    # Places are cached, but never stored in a result: with their tokens they would spell the text.
    poles: dict[int, tuple[Ranking, Ranking]] = {}
    earlier = None
    with (
        cache.open_entry(key, f"lens of {model.name}, {len(text.ids):,} tokens") as folder,
        progress_bar("rotating the layers", len(states.chunks), progress) as bar,
    ):
        for layer, chunks in states.chunks.items():
            path = folder / f"layer{layer}.safetensors"
            usable = text.kept & ~find_outliers(chunks, text)
            with suppress(InputError):  # absent or damaged
                layers[layer], poles[layer] = load_record(path, "lens-fit", _Cached)
            if layer not in layers:
                fit = fit_layer(chunks, usable & ~held, model.width, earlier, steps, seed)
                kurtosis, null = kurtosis_and_null(chunks, usable & held, fit, seed)
                poles[layer] = extremes(chunks, text, usable, fit)
                top, bottom = _excerpts(text, poles[layer], np.zeros(len(text.ids), bool))
                promotes, suppresses = promoted_tokens(fit, readout) if readout else (None, None)
                layers[layer] = LensLayer(
                    layer=layer,
                    mean=fit.whitening.mean,
                    projection=fit.projection,
                    live=fit.live,
                    kurtosis=kurtosis,
                    null_kurtosis=null,
                    match=fit.match,
                    top=top,
                    bottom=bottom,
                    promotes=promotes,
                    suppresses=suppresses,
                    rows=int((usable & ~held).sum()),
                    held_out=int((usable & held).sum()),
                    outliers=int((text.kept & ~usable).sum()),
                    steps=fit.steps,
                )
                cache.make_room(folder, 2 * fit.projection.nbytes)
                save_record(
                    path, "lens-fit", (layers[layer], poles[layer]), _Cached, overwrite=True
                )
            earlier = Earlier(chunks, usable & ~held, layers[layer].mean, layers[layer].projection)
            bar.update()
    if most := max(found.outliers for found in layers.values()):
        note(f"the layers: left out up to {most:,} states of each as outliers, {OUTLIER_RULE}")
    quoted = quoted_tokens(text, by_priority(poles.values()), excerpts, is_users)
    for layer, found in layers.items():
        top, bottom = _excerpts(text, poles[layer], quoted)
        layers[layer] = replace(found, top=top, bottom=bottom)
    vocabulary = tuple(text.vocabulary)
    return LensFindings(
        model.fingerprint, basis_name(model.basis), states.about, vocabulary, layers
    )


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


def extremes(chunks: Chunks, text: Corpus, chosen: Vector, fit: Fit) -> tuple[Ranking, Ranking]:
    """Each axis's highest and lowest places. A repeated line is shown only once."""
    score = scoring(fit.whitening.mean, fit.projection)
    return chunks.accumulated(
        first_occurrences(text, chosen),
        partial(Poles, len(fit.live), _HIGHEST, _LOWEST),
        lambda total, rows, places: total.add(score(rows), places),
    ).finish()


def _excerpts(text: Corpus, poles: tuple[Ranking, Ranking], quoted: Vector) -> list[Excerpts]:
    return [Excerpts(excerpt_ids(text, pole.ids, quoted), pole.values) for pole in poles]


def promoted_tokens(fit: Fit, readout: Readout) -> tuple[Ranking, Ranking]:
    """The tokens whose logits each axis raises most, and lowers most, beside the average."""
    directions = np.linalg.inv(fit.projection.astype(np.float64))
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
