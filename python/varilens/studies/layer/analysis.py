"""A layer on rotated axes, labelled by contexts (section 6.1 of the paper)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from varilens.core.arrays import Indices, Matrix, Vector, unit_rows
from varilens.core.basis import Basis, fingerprint_of
from varilens.core.checks import whole_number
from varilens.core.errors import InputError
from varilens.core.products import gram, matmul
from varilens.core.ranking import Poles, Ranking
from varilens.core.rows import Rows, as_rows, check_same_place
from varilens.models.model import Model
from varilens.models.tokenizer import join_tokens, token_texts
from varilens.rotation.extraction import principal_axes
from varilens.rotation.indices import Simplicity, simplicity
from varilens.rotation.result import Rotation
from varilens.studies.layer.activations import Chunks, Corpus, selected

HIGHEST, LOWEST = 14, 6
MAX_ROTATED_ROWS = 65_536  # beyond this an even sample is rotated, so that memory stays flat
_GRAM_ROWS = 8192
_BEFORE, _AFTER, _REPEAT = 10, 3, 4


@dataclass(frozen=True)
class Context:
    before: str
    token: str
    after: str
    score: float


@dataclass(frozen=True, eq=False, repr=False)
class Axes:
    """Rotated axes of a layer, numbered from 0, with each one's `top` and `bottom` contexts.

    A state scores as the unit vector of (state − mean), times `projection`.
    """

    model: str | None
    layer: int | None
    mean: Vector
    projection: Matrix
    variance: Vector
    stability: Vector | None
    top: tuple[tuple[Context, ...], ...]
    bottom: tuple[tuple[Context, ...], ...]

    @cached_property
    def basis(self) -> Basis:
        """The axes as coordinates for the model, completed to its width."""
        return Basis.from_projection(self.projection)

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.projection)

    def score_rows(self, rows: Rows | Matrix) -> Matrix:
        given = as_rows(rows)
        check_same_place(self, given, layers=True)
        if given.shape[1] != len(self.mean):
            raise InputError(f"the rows have width {given.shape[1]}, not {len(self.mean)}")
        return unit_rows(given.trained() - self.mean) @ self.projection

    def score(self, model: Model, text: str) -> tuple[list[str], Matrix]:
        """The tokens of a new text, and their scores: tokens × axes."""
        if self.layer is None:
            raise InputError("these axes do not know their layer; use score_rows")
        rows = model.residuals(text, self.layer, "none", keep_first=True)
        vocabulary = token_texts(model._tokenizer, len(model.embeddings))
        return [vocabulary[i] for i in model.encode(text)], self.score_rows(rows)


@dataclass(frozen=True, eq=False, repr=False)
class LayerFindings:
    """`shares` are of the unit rows' squared length, for every principal component."""

    axes: Axes
    rotation: Rotation
    corpus: str
    rows: int
    shares: Vector
    before: Simplicity
    after: Simplicity


class States:
    """One layer's chosen rows, centred and of unit length, and their principal directions."""

    def __init__(self, chunks: Chunks, corpus: Corpus, chosen: Vector, origin: Rows) -> None:
        self._chunks, self._corpus, self._chosen, self._origin = chunks, corpus, chosen, origin
        self.count = int(chosen.sum())
        if self.count < 3:
            raise InputError(f"the corpus gives {self.count} rows, which is too few")
        sums = (rows.sum(axis=0, dtype=np.float64) for rows, _ in selected(chunks, chosen))
        self.mean = reduce(np.add, sums) / self.count
        products = reduce(np.add, map(gram, _joined(rows for rows, _ in self._unit_rows())))
        self.shares, self.directions = principal_axes(products / self.count)
        self.rank = int((self.shares > 1e-9).sum())

    def leading(self, count: int) -> Matrix:
        if count > self.rank:
            raise InputError(
                f"the corpus's {self.count:,} rows span {self.rank} directions, fewer than the "
                f"{count} asked for; ask for fewer factors, or give more text"
            )
        return self.directions[:, : whole_number(count, "factors", 1, self.rank)]

    def sample(self, directions: Matrix) -> Matrix:
        """The rows' projections, for an even sample of them if they are many."""
        places = np.flatnonzero(self._chosen)
        wanted = np.zeros_like(self._chosen)
        count = min(len(places), MAX_ROTATED_ROWS)
        wanted[places[np.arange(count) * len(places) // count]] = True
        return np.vstack(
            [matmul(r, directions.astype(r.dtype)) for r, _ in self._unit_rows(wanted)]
        )

    def labelled(self, directions: Matrix, rotation: Rotation) -> Axes:
        projection = directions @ rotation.transform
        poles = Poles(projection.shape[1], HIGHEST, LOWEST)
        for rows, places in self._unit_rows(self._chosen & _first_occurrences(self._corpus)):
            poles.add(matmul(rows, projection.astype(rows.dtype)), places)
        return Axes(
            self._origin.model,
            self._origin.layer,
            self.mean,
            projection,
            rotation.variance / len(rotation.loadings),
            rotation.stability,
            _contexts(self._corpus, poles.top),
            _contexts(self._corpus, poles.bottom),
        )

    def _unit_rows(self, chosen: Vector | None = None) -> Iterator[tuple[Matrix, Indices]]:
        for rows, places in selected(self._chunks, self._chosen if chosen is None else chosen):
            rows -= self.mean.astype(rows.dtype)
            yield unit_rows(rows, out=rows), places


def analyse_layer(
    states: States, factors: int, rotate: Callable[[Matrix], Rotation], corpus: str
) -> LayerFindings:
    directions = states.leading(factors)
    rotation = rotate(states.sample(directions))
    return LayerFindings(
        states.labelled(directions, rotation),
        rotation,
        corpus,
        states.count,
        states.shares,
        simplicity(rotation.loadings),
        simplicity(rotation.pattern),
    )


def _joined(blocks: Iterator[Matrix]) -> Iterator[Matrix]:
    """Blocks tall enough to pay for the width × width matrix that each one's Gram product fills."""
    waiting: list[Matrix] = []
    for block in blocks:
        waiting.append(block)
        if sum(map(len, waiting)) >= _GRAM_ROWS:
            yield np.vstack(waiting)
            waiting.clear()
    if waiting:
        yield np.vstack(waiting)


def _first_occurrences(corpus: Corpus) -> Vector:
    """Whether each kept row's last few tokens are new: a repeated line is shown only once."""
    key = np.zeros(len(corpus.ids), np.uint64)
    for back in range(_REPEAT):
        inside = np.roll(corpus.window, back) == corpus.window
        key = key * np.uint64(1_000_003) + ((np.roll(corpus.ids, back) + 1) * inside).astype(
            np.uint64
        )
    places = np.flatnonzero(corpus.kept)
    first = np.zeros(len(key), bool)
    first[places[np.unique(key[places], return_index=True)[1]]] = True
    return first


def _contexts(corpus: Corpus, ranking: Ranking) -> tuple[tuple[Context, ...], ...]:
    def text(first: int, end: int, window: int) -> str:
        span = slice(max(first, 0), end)
        ids = corpus.ids[span][corpus.window[span] == window]
        return join_tokens([corpus.vocabulary[i] for i in ids])

    def context(place: int, score: float) -> Context:
        window = corpus.window[place]
        before, after = (
            text(place - _BEFORE, place, window),
            text(place + 1, place + 1 + _AFTER, window),
        )
        return Context(before, corpus.vocabulary[corpus.ids[place]], after, round(score, 4))

    return tuple(
        tuple(map(context, ids, values))
        for ids, values in zip(ranking.ids.tolist(), ranking.values.tolist(), strict=True)
    )
