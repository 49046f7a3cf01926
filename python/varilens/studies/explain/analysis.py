"""One pass of the model, read on the axes; and one more for each axis that is ablated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from varilens.axes.axes import Axes
from varilens.core.arrays import Indices, Matrix, Vector, row_lengths
from varilens.core.basis import to_trained
from varilens.core.errors import InputError, warn
from varilens.core.progress import progress_bar
from varilens.core.ranking import ranked
from varilens.corpus.outliers import OUTLIER_RATIO
from varilens.models.access import backend_of, readout_of, token_texts
from varilens.models.interface import Readout, batches, last_rows
from varilens.models.model import Model
from varilens.studies.explain.findings import Candidate, ExplainedLayer, ExplainFindings, Split
from varilens.studies.explain.splitting import Gap
from varilens.studies.explain.targets import spaced_form, token_of

_LIKELIEST = 5


@dataclass(frozen=True)
class Question:
    layer: int
    axis: int | None
    target: str | int | None
    versus: str | int | None
    ablations: int


def analyse_text(
    model: Model, ids: Indices, axes: Mapping[int, Axes], asked: Question, progress: bool
) -> ExplainFindings:
    texts = token_texts(model)
    chosen = _chosen_tokens(model, texts, asked)
    gap = Gap.of(_required_readout(model), chosen) if chosen else None
    layers, last_states = {}, {}
    wanted = {*axes, model.layers} if gap else set(axes)
    for layer, stream in backend_of(model).states([ids], wanted, {}):
        states = _trained(model, stream, layer)
        last_states[layer] = states[-1].copy()
        if layer in axes:
            layers[layer] = _read(axes[layer], states)

    split = None
    if gap:
        split_on, final = axes[asked.layer], last_states[model.layers]
        is_last = asked.layer == model.layers
        contributions, parts = gap.split(split_on, last_states[asked.layer], final, is_last)
        total = float(gap(final[None])[0])
        top = np.argsort(-np.abs(contributions), kind="stable")[: 0 if is_last else asked.ablations]
        without = _ablated(model, ids, split_on, top, gap, progress)
        logits = gap.readout.logits(final[None], backend_of(model).dtype)[0]
        _mention_likelier_forms(model, texts, asked, chosen, logits)
        likeliest = ranked(logits[None], _LIKELIEST).ids[0].tolist()
        found = _candidates(texts, logits, [*chosen, *likeliest])
        split = Split(
            target=found[0],
            versus=found[1] if len(chosen) == 2 else None,
            likeliest=found[len(chosen) :],
            total=total,
            contributions=contributions,
            parts=parts,
            ablations={int(axis): total - left for axis, left in zip(top, without, strict=True)},
        )
    axis = _leading_axis(layers[asked.layer], split) if asked.axis is None else asked.axis
    return ExplainFindings(tuple(texts[index] for index in ids), layers, asked.layer, axis, split)


def _chosen_tokens(model: Model, texts: Sequence[str], asked: Question) -> list[int]:
    if asked.target is None and asked.versus is not None:
        raise InputError("versus is what a target is compared with; give a target too")
    given = {"target": asked.target, "versus": asked.versus}
    tokens = [token_of(model, texts, one, what) for what, one in given.items() if one is not None]
    if len(set(tokens)) < len(tokens):
        raise InputError(f"target and versus are both {texts[tokens[0]]!r}; change one of them")
    return tokens


def _required_readout(model: Model) -> Readout:
    readout = readout_of(model)
    if readout is None:
        raise InputError(
            f"no logit of {model.name} can be split, since {backend_of(model).readout_obstacle}; "
            "leave out the target, to see which axes are active"
        )
    return readout


def _trained(model: Model, stream: Matrix, layer: int) -> Matrix:
    if not np.isfinite(stream).all():
        raise InputError(f"{model.name} gave NaN or infinity at layer {layer}; check its weights")
    return to_trained(stream.astype(np.float64), model.basis)


def _read(axes: Axes, states: Matrix) -> ExplainedLayer:
    lengths = row_lengths(states)
    # The lower median, so that of two tokens the longer can be an outlier.
    usual = np.sort(lengths[1:])[(len(lengths) - 2) // 2] if len(lengths) > 1 else 0
    outliers = lengths > OUTLIER_RATIO * usual
    outliers[0] = True
    scores = axes.scores(states).astype(np.float32)
    return ExplainedLayer(scores, outliers, tuple(axes.labels), axes.noise, axes.fingerprint)


def _leading_axis(read: ExplainedLayer, split: Split | None) -> int:
    """The one that adds most to the target, or else is strongest in the text; noise comes last."""
    if split:
        strength = split.contributions
    else:
        strength = np.abs(read.scores if read.outliers.all() else read.scores[~read.outliers]).max(
            0
        )
    return int(np.lexsort((-strength, read.noise))[0])


def _ablated(
    model: Model, ids: Indices, axes: Axes, numbers: Indices, gap: Gap, progress: bool
) -> list[float]:
    """The gap with each axis in turn set to its mean at the last token."""
    if len(numbers) == 0:
        return []

    def ablate(own: Indices, stream: Matrix, positions: Indices, owners: Indices) -> None:
        last = positions == len(ids) - 1
        axis = own[owners[last]]
        scores = axes.scores(_trained(model, stream[last], axes.layer))
        moves = np.take_along_axis(scores, axis[:, None], 1) * axes.directions[axis]
        stream[last] -= moves if model.basis is None else model.basis.carry_rows(moves)

    copies, gaps = [ids] * len(numbers), []
    with progress_bar("ablating", len(numbers), progress) as bar:
        for batch in batches(copies):
            edits = {axes.layer: partial(ablate, numbers[batch])}
            for last, stream in backend_of(model).states(copies[batch], [model.layers], edits):
                gaps += gap(_trained(model, stream[last_rows(copies[batch])], last)).tolist()
            bar.update(len(copies[batch]))
    return gaps


def _candidates(texts: Sequence[str], logits: Vector, ids: list[int]) -> tuple[Candidate, ...]:
    odds = np.exp(logits - logits.max())
    shares = (odds[ids] / odds.sum()).tolist()
    return tuple(
        Candidate(index, texts[index], share, 1 + int(np.count_nonzero(logits > logits[index])))
        for index, share in zip(ids, shares, strict=True)
    )


def _mention_likelier_forms(
    model: Model, texts: Sequence[str], asked: Question, chosen: list[int], logits: Vector
) -> None:
    """A word's leading space is easily forgotten, and without it the word is another token."""
    for given, token in zip((asked.target, asked.versus), chosen, strict=False):
        spaced = spaced_form(model, texts, given)
        if spaced is not None and logits[spaced] > logits[token]:
            warn(f"{texts[spaced]!r}, with its space, is likelier here than {given!r} as given")
