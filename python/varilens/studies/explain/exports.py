"""An explanation's CSV tables, and its page's data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from varilens.core.arrays import Indices
from varilens.core.ranking import largest_in_size
from varilens.core.visible import token_label
from varilens.report.parts import Table
from varilens.studies.explain.findings import ExplainedLayer, ExplainFindings, Split

STRONGEST = 5  # axes for each token and layer
_CHARTED = 12
_PAGE_SCORES = 400_000  # keeps a long text's page to a few megabytes
_LEAST_SCALE = 4  # standard deviations; an axis that is quiet here should look pale


def full_colour(read: ExplainedLayer, axis: int) -> float:
    """The score that gets the deepest colour. Outliers have no say in it."""
    return float(np.abs(read.scores[~read.outliers, axis]).max(initial=_LEAST_SCALE))


def by_size(split: Split) -> Indices:
    return np.argsort(-np.abs(split.contributions), kind="stable")


def terms(why: ExplainFindings, split: Split, count: int) -> list[list[Any]]:
    """Rows that add up to the total: axis, label, score, contribution, and fall if ablated."""
    read, order = why.layers[why.layer], by_size(split)
    count = max(count, len(split.ablations))
    rows: list[list[Any]] = [
        [
            axis,
            read.caption(axis),
            float(read.scores[-1, axis]),
            float(split.contributions[axis]),
            split.ablations.get(axis),
        ]
        for axis in order[:count].tolist()
    ]
    rest = order[count:]
    others = {f"{len(rest):,} other axes": split.contributions[rest].sum()} if len(rest) else {}
    return rows + [[None, k, None, float(v), None] for k, v in (others | split.parts).items()]


def tables(why: ExplainFindings) -> dict[str, Table]:
    columns = ["layer", "position", "token", "outlier", "rank", "axis", "label", "score"]
    found = {"strongest": Table(columns, _strongest(why))}
    if why.split:
        columns = ["axis", "label", "score", "contribution", "fall_if_ablated"]
        found["contributions"] = Table(columns, terms(why, why.split, len(why.contributions)))
    return found


def page_data(why: ExplainFindings) -> dict[str, Any]:
    charted = terms(why, why.split, _CHARTED) if why.split else []
    first = [why.axis, *(row[0] for row in charted if row[0] is not None)]
    room = _PAGE_SCORES // (len(why.layers) * len(why.tokens))
    return {
        "tokens": list(map(token_label, why.tokens)),
        "layer": why.layer,
        "axis": why.axis,
        "layers": {layer: _layer_data(read, first, room) for layer, read in why.layers.items()},
        "terms": charted,
        "total": why.split and why.total,
    }


def _layer_data(read: ExplainedLayer, first: list[int], room: int) -> dict[str, Any]:
    """Each token's strongest axes; and whole columns for `first`, then the strongest that fit."""
    best = largest_in_size(read.scores, STRONGEST)
    sizes = np.abs(best.values) * ~read.outliers[:, None]
    strongest = best.ids.ravel()[np.argsort(-sizes.ravel(), kind="stable")].tolist()
    listed = list(dict.fromkeys([*first, *strongest]))
    return {
        "outliers": read.outliers.tolist(),
        "strongest": best.ids.tolist(),
        "scores": best.values.astype(np.float64).round(1).tolist(),
        "labels": {axis: read.caption(axis) for axis in listed},
        "columns": {
            axis: {
                "scores": read.scores[:, axis].astype(np.float64).round(1).tolist(),
                "full": full_colour(read, axis),
            }
            for axis in listed[: max(room, len(first))]
        },
    }


def _strongest(why: ExplainFindings) -> Iterator[list[Any]]:
    for layer, read in why.layers.items():
        best = largest_in_size(read.scores, STRONGEST).ids.tolist()
        for position, (token, axes) in enumerate(zip(why.tokens, best, strict=True)):
            place = [layer, position, token_label(token), bool(read.outliers[position])]
            for rank, axis in enumerate(axes, 1):
                yield [*place, rank, axis, read.caption(axis), float(read.scores[position, axis])]
