"""A token table on rotated axes (section 3 of the paper)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varilens.core.arrays import Indices, Matrix, Vector, reciprocal, row_blocks, unit_rows
from varilens.core.basis import Basis, fingerprint_of
from varilens.core.errors import InputError
from varilens.core.products import gram, matmul
from varilens.core.ranking import Poles, Ranking, largest_in_size, ranked, stacked
from varilens.core.visible import short_label
from varilens.models.loading import TokenTable
from varilens.rotation.extraction import extract_in_place
from varilens.rotation.indices import Simplicity
from varilens.rotation.result import Rotation
from varilens.studies.matrix.analysis import MatrixFindings, analyse_matrix, row_indices
from varilens.studies.table.negation import Treatment, mean_cosine, negate_in_place
from varilens.studies.table.words import word_families, word_intrusion, zipf_frequencies

_TOP, _BOTTOM, _PER_TOKEN, _RELATED = 20, 10, 6, 5
_MAX_WORDS = 50_000  # for word intrusion: the most frequent


@dataclass(frozen=True, eq=False, repr=False)
class TableFindings(MatrixFindings):
    """Axes are numbered from 0. In R-mode a token's "loadings" are its factor scores.

    Attributes:
        projection: Width × axes. It takes a prepared row of the table to its loadings.
        top: Each axis's highest tokens; likewise `bottom`.
        token_axes: Each token's largest loadings in size.
        related: For each axis, those whose squared loadings correlate most with its own.
        words_before: Indices for the ordinary words alone; likewise `words_after`.
        zipf: The Zipf frequency of each ordinary word, and 0 for other tokens.
    """

    tokens: tuple[str, ...]
    mode: str
    eigenvalues: Vector
    projection: Matrix
    mean_cosine: float
    top: Ranking
    bottom: Ranking
    token_axes: Ranking
    related: Ranking
    families: Vector
    zipf: Vector
    words_before: Simplicity | None
    words_after: Simplicity | None
    intrusion_before: float | None
    intrusion_after: float | None
    zipf_correlation: float | None
    treatments: tuple[Treatment, ...]

    @cached_property
    def basis(self) -> Basis:
        """The axes as coordinates for the model, completed to its width."""
        return Basis.from_projection(self.projection)

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.projection)

    def top_tokens(self, axis: int, count: int = 10, *, lowest: bool = False) -> list[str]:
        """The tokens at one pole of an axis: up to 20 at the top, or 10 at the bottom."""
        return [self.tokens[i] for i in (self.bottom if lowest else self.top).ids[axis, :count]]

    @cached_property
    def labels(self) -> list[str]:
        """A few tokens from the stronger pole of each axis."""
        leading = _stronger_poles(self.top, self.bottom)[1]
        labels = [short_label(self.tokens[i] for i in ids) for ids in leading]
        if self.bifactor or self.has_giant:
            axis, kind = (0, "general") if self.bifactor else (self.after.giant_axis, "giant")
            labels[axis] = f"({kind} factor) {labels[axis]}"
        return labels

    @property
    def has_giant(self) -> bool:
        """Whether one of many axes is the main one for over 30% of the rows."""
        return not self.bifactor and len(self.variance) >= 10 and self.after.giant_share > 0.3

    def cross_loadings(self, token: str | int) -> list[tuple[int, float]]:
        """A token's six largest loadings, as (axis, loading). A word also finds " word"."""
        index = self._index(token)
        ids, values = self.token_axes.ids[index], self.token_axes.values[index]
        return list(zip(ids.tolist(), values.tolist(), strict=True))

    def _index(self, token: str | int) -> int:
        if not isinstance(token, str) and 0 <= token < len(self.tokens):
            return token
        for spelling in (f" {token}", token) if isinstance(token, str) else ():
            if spelling in self.tokens:
                return self.tokens.index(spelling)
        raise InputError(f"{token!r} is not a token of this table")


def analyse_table(
    table: TokenTable,
    mode: str,
    factors: int | None,
    negate: bool,
    seed: int,
    rotate: Callable[[Matrix], Rotation],
) -> TableFindings:
    """The table's values are overwritten."""
    values, tokens = table.values, table.tokens
    if not values.any():
        raise InputError("the table is all zeros")
    cosine = mean_cosine(values)
    treatments = negate_in_place(values) if negate else ()
    extraction = extract_in_place(values, mode, factors, spare_table=True)
    rotation = rotate(extraction.loadings)
    by_token, transform = mode != "r", rotation.transform.astype(rotation.loadings.dtype)

    def token_blocks() -> Iterator[Matrix]:
        for block in row_blocks(*values.shape):
            if by_token:
                yield matmul(rotation.loadings[block], transform)
            else:
                yield extraction.project(values[block], rotation)

    zipf = zipf_frequencies(tokens, table.marks_spaces)
    words = np.sort(np.argsort(-zipf, kind="stable")[: min(np.count_nonzero(zipf), _MAX_WORDS)])
    survey = _Survey(token_blocks(), len(rotation.transform), words)
    before, after = row_indices(rotation)
    common = analyse_matrix(rotation, before, after, words if by_token else None)
    vectors, has_words = unit_rows(values[words]), by_token and len(words) > 0
    general = common.bifactor.general if common.bifactor and by_token else None
    signs, leading = _stronger_poles(survey.poles.top, survey.poles.bottom)
    survey.word_scores *= signs
    return TableFindings(
        **vars(common),
        tokens=tokens,
        mode=mode,
        eigenvalues=extraction.eigenvalues,
        projection=extraction.axes(rotation),
        mean_cosine=cosine,
        top=survey.poles.top,
        bottom=survey.poles.bottom,
        token_axes=survey.token_axes,
        related=survey.related,
        families=word_families(tokens, leading),
        zipf=zipf,
        words_before=before.summary(zipf > 0) if has_words else None,
        words_after=after.summary(zipf > 0) if has_words else None,
        intrusion_before=word_intrusion(
            rotation.loadings[words] if by_token else vectors, vectors, seed
        ),
        intrusion_after=word_intrusion(survey.word_scores, vectors, seed),
        zipf_correlation=None
        if general is None
        else _correlation(general[zipf > 0], zipf[zipf > 0]),
        treatments=treatments,
    )


def _stronger_poles(top: Ranking, bottom: Ranking) -> tuple[Vector, Indices]:
    """Each axis's sign, and its tokens at that pole. Mostly the top, unless signs were not free."""
    count = bottom.ids.shape[1]
    is_top = top.values[:, :count].sum(axis=1) >= -bottom.values.sum(axis=1)
    return np.where(is_top, 1, -1), np.where(is_top[:, None], top.ids[:, :count], bottom.ids)


def _correlation(first: Vector, second: Vector) -> float | None:
    varies = len(first) > 2 and first.std() > 0 and second.std() > 0
    return float(np.corrcoef(first, second)[0, 1]) if varies else None


class _Survey:
    """All that one pass over the tokens' loadings collects."""

    def __init__(self, blocks: Iterator[Matrix], axes: int, words: Indices) -> None:
        self.poles = Poles(axes, _TOP, _BOTTOM)
        self.word_scores = np.empty((len(words), axes), np.float32, order="F")
        per_token, products, sums, rows = [], np.zeros((axes, axes)), np.zeros(axes), 0
        for block in blocks:
            self.poles.add(block, np.arange(rows, rows + len(block)))
            per_token.append(largest_in_size(block, _PER_TOKEN))
            here = slice(*np.searchsorted(words, [rows, rows + len(block)]))
            self.word_scores[here] = block[words[here] - rows]
            squares = block * block
            products += gram(squares)
            sums += squares.sum(axis=0, dtype=np.float64)
            rows += len(block)
        self.token_axes = stacked(per_token)
        covariance = products - np.outer(sums, sums) / rows
        scale = reciprocal(np.sqrt(np.abs(np.diag(covariance))))
        self.related = ranked(covariance * scale * scale[:, None] - 3 * np.eye(axes), _RELATED)
