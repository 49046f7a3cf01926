"""The largest few entries of each row or column, without a full sort."""

from dataclasses import dataclass

import numpy as np

from varilens.core.arrays import Indices, Matrix


@dataclass(frozen=True, eq=False)
class Ranking:
    """For each of several things, the best few ids and their values, best first."""

    ids: Indices
    values: Matrix


def ranked(values: Matrix, count: int, key: Matrix | None = None) -> Ranking:
    """The columns of each row with the largest `key`, by default the values themselves."""
    key = values if key is None else key
    count = min(count, key.shape[1])
    ids = np.argpartition(key, -count, axis=1)[:, -count:]
    order = np.argsort(-np.take_along_axis(key, ids, 1), axis=1, kind="stable")
    ids = np.take_along_axis(ids, order, 1)
    return Ranking(ids.astype(np.int32), np.take_along_axis(values, ids, 1).astype(np.float32))


def largest_in_size(values: Matrix, count: int) -> Ranking:
    return ranked(values, count, np.abs(values))


def stacked(parts: list[Ranking]) -> Ranking:
    return Ranking(np.vstack([p.ids for p in parts]), np.vstack([p.values for p in parts]))


class Poles:
    """The highest and lowest rows of each column, over blocks of rows."""

    def __init__(self, columns: int, highest: int, lowest: int) -> None:
        self._counts = highest, lowest
        self.top = self.bottom = Ranking(np.zeros((columns, 0), np.int32), np.zeros((columns, 0)))

    def add(self, block: Matrix, ids: Indices) -> None:
        if len(block):
            by_column = np.ascontiguousarray(block.T)
            self.top = _merged(self.top, by_column, ids, self._counts[0], 1)
            self.bottom = _merged(self.bottom, by_column, ids, self._counts[1], -1)


def _merged(best: Ranking, values: Matrix, ids: Indices, count: int, sign: int) -> Ranking:
    fresh = ranked(values, count, sign * values)
    all_ids, both = np.hstack([best.ids, ids[fresh.ids]]), np.hstack([best.values, fresh.values])
    kept = ranked(both, count, sign * both)
    return Ranking(np.take_along_axis(all_ids, kept.ids, 1).astype(np.int32), kept.values)
