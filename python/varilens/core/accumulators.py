"""Statistics of rows that arrive in batches, on one machine or on many.

Each takes batches with `add`, takes in another of its kind with `merge`, and gives its result
with `finish`. However the rows are split, and in whatever order the parts are merged, the result
is the same to rounding.
"""

from typing import Literal, Self

import numpy as np

from varilens.core.arrays import Indices, Matrix, Vector, reciprocal
from varilens.core.products import gram
from varilens.core.ranking import Ranking

_PRODUCT_ROWS = 8192


class Mean:
    """The mean row, in float64."""

    def __init__(self, width: int) -> None:
        self._count = 0
        self._total = np.zeros(width)

    def add(self, rows: Matrix) -> Self:
        self._count += len(rows)
        self._total += rows.sum(axis=0, dtype=np.float64)
        return self

    def merge(self, other: "Mean") -> Self:
        self._count += other._count
        self._total += other._total
        return self

    def finish(self) -> Vector:
        return self._total / self._count


class CrossProducts:
    """AᵀA, width × width in float64, for A all the rows. A batch must not change once added."""

    def __init__(self, width: int) -> None:
        self._total = np.zeros((width, width))
        # Each product fills a width × width matrix, which only a tall batch pays for.
        self._waiting: list[Matrix] = []

    def add(self, rows: Matrix) -> Self:
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) >= _PRODUCT_ROWS:
            self._multiply()
        return self

    def merge(self, other: "CrossProducts") -> Self:
        self._total += other.finish()
        return self

    def finish(self) -> Matrix:
        self._multiply()
        return self._total

    def _multiply(self) -> None:
        if any(map(len, self._waiting)):
            self._total += gram(np.vstack(self._waiting))
        self._waiting.clear()


class Kurtosis:
    """Each column's excess kurtosis about its `centre`, without its most extreme row.

    A search can point an axis at any one row, and one row is no cluster.
    """

    def __init__(self, centre: Vector) -> None:
        self._centre = centre
        self._count = 0
        self._squares, self._fourths, self._largest = np.zeros((3, len(centre)))

    def add(self, rows: Matrix) -> Self:
        squares = np.square(rows - self._centre)
        self._count += len(rows)
        self._squares += squares.sum(axis=0, dtype=np.float64)
        self._fourths += np.einsum("ij,ij->j", squares, squares, dtype=np.float64)
        self._largest = np.maximum(self._largest, squares.max(axis=0, initial=0))
        return self

    def merge(self, other: "Kurtosis") -> Self:
        self._count += other._count
        self._squares += other._squares
        self._fourths += other._fourths
        self._largest = np.maximum(self._largest, other._largest)
        return self

    def finish(self) -> Vector:
        squares, fourths = self._squares - self._largest, self._fourths - self._largest**2
        return np.asarray((self._count - 1) * fourths * reciprocal(squares**2) - 3)


class GatheredRows:
    """The rows themselves, in the order of their ids."""

    def __init__(self) -> None:
        self._batches: list[tuple[Matrix, Indices]] = []

    def add(self, rows: Matrix, ids: Indices) -> Self:
        self._batches.append((rows, ids))
        return self

    def merge(self, other: "GatheredRows") -> Self:
        self._batches += other._batches
        return self

    def finish(self, order: Literal["C", "F"] = "C") -> Matrix:
        all_ids = np.sort(np.concatenate([ids for _, ids in self._batches]))
        first = self._batches[0][0]
        gathered = np.empty((len(all_ids), first.shape[1]), first.dtype, order)
        for rows, ids in self._batches:
            gathered[all_ids.searchsorted(ids)] = rows
        return gathered


class Poles:
    """The ids of the highest and of the lowest rows in each column. A tie goes to the lower id."""

    def __init__(self, columns: int, highest: int, lowest: int) -> None:
        self._top = _Largest(columns, highest)
        self._bottom = _Largest(columns, lowest)  # of the negated rows

    def add(self, rows: Matrix, ids: Indices) -> Self:
        rows = rows.astype(np.float32, copy=False)
        self._top.add(rows, ids)
        self._bottom.add(-rows, ids)
        return self

    def merge(self, other: "Poles") -> Self:
        self._top.merge(other._top)
        self._bottom.merge(other._bottom)
        return self

    def finish(self) -> tuple[Ranking, Ranking]:
        """The top, highest first, and the bottom, lowest first."""
        return self._top.best, Ranking(self._bottom.best.ids, -self._bottom.best.values)


class _Largest:
    def __init__(self, columns: int, count: int) -> None:
        self._count = count
        self.best = Ranking(np.zeros((columns, 0), np.int32), np.zeros((columns, 0), np.float32))

    def add(self, rows: Matrix, ids: Indices) -> None:
        # Only the few entries that reach the last place so far need sorting.
        floor: Vector | float = -np.inf
        if self.best.ids.shape[1] == self._count:
            floor = self.best.values[:, -1]
        elif len(rows) > self._count:
            floor = np.partition(rows, -self._count, axis=0)[-self._count]
        places, columns = np.divmod(np.flatnonzero(rows >= floor), rows.shape[1])
        self._admit(columns, ids[places], rows[places, columns])

    def merge(self, other: "_Largest") -> None:
        self._admit(*other._entries())

    def _entries(self) -> tuple[Indices, Indices, Vector]:
        columns, held = self.best.ids.shape
        return np.arange(columns).repeat(held), self.best.ids.ravel(), self.best.values.ravel()

    def _admit(self, *entries: Vector) -> None:
        columns, ids, values = map(np.concatenate, zip(self._entries(), entries, strict=True))
        order = np.lexsort((ids, -values, columns))
        sizes = np.bincount(columns, minlength=len(self.best.ids))
        starts = sizes.cumsum() - sizes
        kept = order[starts[:, None] + np.arange(min(self._count, sizes.min()))]
        self.best = Ranking(ids[kept].astype(np.int32), values[kept])
