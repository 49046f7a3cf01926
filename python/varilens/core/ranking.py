"""The largest few entries of each row or column, without a full sort."""

from dataclasses import dataclass

import numpy as np

from varilens.core.arrays import Indices, Matrix

_GROUP = 32


@dataclass(frozen=True, eq=False)
class Ranking:
    """For each of several things, its best few matches, best first.

    Attributes:
        ids: Things × matches: the number of each match, such as a token or an axis.
        values: Things × matches: its score, in float32.
    """

    ids: Indices
    values: Matrix


def ranked(values: Matrix, count: int) -> Ranking:
    """The columns of each row with the largest values."""
    count, groups = min(count, values.shape[1]), values.shape[1] // _GROUP
    if groups > 4 * count:
        # The largest lie in the groups with the largest maxima, or in the columns left over.
        maxima = values[:, : groups * _GROUP].reshape(len(values), _GROUP, groups).max(axis=1)
        members = ranked(maxima, count).ids[:, :, None] + groups * np.arange(_GROUP)
        rest = np.tile(np.arange(groups * _GROUP, values.shape[1]), (len(values), 1))
        columns = np.hstack([members.reshape(len(values), count * _GROUP), rest])
        best = _partitioned(np.take_along_axis(values, columns, 1), count)
        return Ranking(np.take_along_axis(columns, best.ids, 1).astype(np.int32), best.values)
    return _partitioned(values, count)


def _partitioned(values: Matrix, count: int) -> Ranking:
    ids = np.argpartition(values, -count, axis=1)[:, -count:]
    order = np.argsort(-np.take_along_axis(values, ids, 1), axis=1, kind="stable")
    ids = np.take_along_axis(ids, order, 1)
    return Ranking(ids.astype(np.int32), np.take_along_axis(values, ids, 1).astype(np.float32))


def largest_in_size(values: Matrix, count: int) -> Ranking:
    """The columns of each row with the largest absolute values."""
    # For a small `count`, taking out one maximum at a time is quicker than a partition.
    sizes, rows = np.abs(values), np.arange(len(values))
    ids = np.empty((len(values), min(count, values.shape[1])), np.int32)
    for place in ids.T:
        place[:] = sizes.argmax(axis=1)
        sizes[rows, place] = -1
    return Ranking(ids, np.take_along_axis(values, ids, 1).astype(np.float32))


def stacked(parts: list[Ranking]) -> Ranking:
    return Ranking(np.vstack([p.ids for p in parts]), np.vstack([p.values for p in parts]))
