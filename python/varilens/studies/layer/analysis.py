"""A layer on rotated axes, labelled by contexts (section 6.1 of the paper)."""

from collections.abc import Callable, Iterator

import numpy as np

from varilens.core.accumulators import CrossProducts, GatheredRows, Mean, Poles
from varilens.core.arrays import Indices, Matrix, Vector, unit_rows
from varilens.core.checks import whole_number
from varilens.core.errors import InputError
from varilens.core.notes import note
from varilens.core.products import matmul
from varilens.core.rows import Rows
from varilens.rotation.extraction import principal_axes
from varilens.rotation.indices import simplicity
from varilens.rotation.result import Rotation
from varilens.studies.layer.activations import Chunks, Corpus, selected
from varilens.studies.layer.contexts import contexts_of, first_occurrences
from varilens.studies.layer.findings import Axes, LayerFindings
from varilens.studies.layer.outliers import OUTLIER_RULE, find_outliers

HIGHEST, LOWEST = 14, 6
MAX_ROTATED_ROWS = 65_536  # beyond this an even sample is rotated, so that memory stays flat


class States:
    """One layer's chosen rows, centred and of unit length, and their principal directions.

    Outliers are left out, as judged against the whole corpus. `origin` is any `Rows` of the same
    model, layer and width.
    """

    def __init__(self, chunks: Chunks, corpus: Corpus, chosen: Vector, origin: Rows) -> None:
        outliers = find_outliers(chunks, corpus)
        self.outliers = int(outliers.sum())
        if self.outliers:
            place = "the given rows" if origin.layer is None else f"layer {origin.layer}"
            note(
                f"{place}: left out {self.outliers:,} of {corpus.kept.sum():,} states as outliers, "
                f"{OUTLIER_RULE}"
            )
        chosen = chosen & ~outliers
        self._chunks, self._corpus, self._chosen, self._origin = chunks, corpus, chosen, origin
        self.count = int(chosen.sum())
        if self.count < 3:
            raise InputError(f"the corpus gives {self.count} rows, which is too few")
        width = origin.shape[-1]
        mean, products = Mean(width), CrossProducts(width)
        for rows, _ in selected(chunks, chosen):
            mean.add(rows)
        self.mean = mean.finish()
        for rows, _ in self._unit_rows(chosen):
            products.add(rows)
        self.shares, self.directions = principal_axes(products.finish() / self.count)
        self.rank = int((self.shares > 1e-9).sum())

    def leading(self, count: int) -> Matrix:
        """The first principal directions: width × count."""
        if count > self.rank:
            raise InputError(
                f"the corpus's {self.count:,} rows span {self.rank} directions, fewer than the "
                f"{count} asked for; ask for fewer factors, or give more text"
            )
        return self.directions[:, : whole_number(count, "factors", 1, self.rank)]

    def sample(self, directions: Matrix) -> Matrix:
        """The rows' projections on some columns, for an even sample of them if they are many."""
        places = np.flatnonzero(self._chosen)
        count = min(len(places), MAX_ROTATED_ROWS)
        wanted = np.zeros_like(self._chosen)
        wanted[places[np.arange(count) * len(places) // count]] = True
        projections = GatheredRows()
        for rows, ids in self._unit_rows(wanted):
            projections.add(matmul(rows, directions.astype(rows.dtype)), ids)
        return projections.finish()

    def axes(self, directions: Matrix, rotation: Rotation) -> Axes:
        """The rotated directions, each with its contexts."""
        projection = directions @ rotation.transform
        poles = Poles(projection.shape[1], HIGHEST, LOWEST)
        squares, distinct = Mean(projection.shape[1]), first_occurrences(self._corpus, self._chosen)
        for rows, ids in selected(self._chunks, self._chosen):
            rows -= self.mean.astype(rows.dtype)
            narrow = projection.astype(rows.dtype)
            squares.add(np.square(matmul(rows, narrow)))
            if (shown := distinct[ids]).any():
                poles.add(matmul(unit_rows(rows[shown]), narrow), ids[shown])
        top, bottom = poles.finish()
        return Axes(
            model=self._origin.model,
            layer=self._origin.layer,
            mean=self.mean,
            projection=projection,
            variance=rotation.variance / len(rotation.loadings),
            spread=np.sqrt(squares.finish()),
            stability=rotation.stability,
            top=contexts_of(self._corpus, top),
            bottom=contexts_of(self._corpus, bottom),
        )

    def _unit_rows(self, chosen: Vector) -> Iterator[tuple[Matrix, Indices]]:
        for rows, ids in selected(self._chunks, chosen):
            rows -= self.mean.astype(rows.dtype)
            yield unit_rows(rows, out=rows), ids


def analyse_layer(
    states: States, factors: int, rotate: Callable[[Matrix], Rotation], corpus: str
) -> LayerFindings:
    directions = states.leading(factors)
    rotation = rotate(states.sample(directions))
    return LayerFindings(
        axes=states.axes(directions, rotation),
        rotation=rotation,
        corpus=corpus,
        rows=states.count,
        outliers=states.outliers,
        shares=states.shares,
        before=simplicity(rotation.loadings),
        after=simplicity(rotation.pattern),
    )
