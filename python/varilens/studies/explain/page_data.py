"""The data behind an explanation's page; report/assets/explain.html and explain.js draw it."""

from typing import Any

import numpy as np

from varilens.core.ranking import largest_in_size
from varilens.core.display import token_label
from varilens.studies.explain.findings import ExplainedLayer, ExplainFindings, Split
from varilens.studies.explain.highlights import STRONGEST, full_colour, terms

_CHARTED = 12
_PAGE_SCORES = 400_000  # keeps a long text's page to a few megabytes


def page_data(why: ExplainFindings) -> dict[str, Any]:
    split = _split_data(why, why.split) if why.split else None
    first = [why.axis, *(term.axis for term in (split["axes"] if split else ()))]
    room = _PAGE_SCORES // (len(why.layers) * len(why.tokens))
    return {
        "tokens": list(map(token_label, why.tokens)),
        "layer": why.layer,
        "axis": why.axis,
        "layers": {layer: _layer_data(read, first, room) for layer, read in why.layers.items()},
        "split": split,
    }


def _split_data(why: ExplainFindings, split: Split) -> dict[str, Any]:
    axes, rest = terms(why, split, _CHARTED)
    adds = [term.contribution for term in axes]
    parts = {term.label: term.contribution for term in rest}
    sums = {"the axes above": sum(adds), **parts, "total": split.total}
    return {
        "axes": axes,
        "ablated": bool(split.ablations),
        "axis_scale": max(map(abs, [*adds, *split.ablations.values()])) or 1,
        "sums": sums,
        "sum_scale": max(map(abs, sums.values())) or 1,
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
