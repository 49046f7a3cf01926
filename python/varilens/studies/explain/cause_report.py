"""How an explanation's causes are shown: in sentences, tables and the page's map."""

from typing import Any

import numpy as np

from varilens.causes.comparison import part_name
from varilens.core.display import some, token_label
from varilens.core.ranking import largest_in_size
from varilens.report.heads import parts_lines
from varilens.report.parts import Table
from varilens.studies.explain.findings import CELL_AXES, Cause, Causes, ExplainFindings

_IN_TERMINAL, _WRITERS = 6, 5
COLUMNS = [
    "measured",
    "estimate",
    "layer",
    "position",
    "token",
    "axis",
    "label",
    "score",
    "baseline",
]


def sentences(why: ExplainFindings, found: Causes) -> list[str]:
    baseline = "its mean" if found.contrast is None else "its score in the contrast"
    if not found.causes:
        return [f"No score differs from {baseline}."]
    top = found.causes[0]
    lines = [
        f"The largest cause is axis {top.axis} of layer {top.layer} at "
        f"{token_label(why.tokens[top.position])} ({_label(why, top)}): set to {baseline}, it "
        f"takes {top.measured:z.2f} from a gap of {why.total:z.2f}."
    ]
    lines += [
        f"The best {one.nodes} nodes of that layer together take {one.measured:z.2f}, and as many "
        f"of a random basis {one.random:z.2f}."
        for one in found.together[1:2]
    ]
    if contrast := found.contrast:
        lines.append(f"After the contrast the gap is {contrast.total:+z.2f}.")
        alone = [token_label(why.tokens[n]) for n in np.flatnonzero(contrast.partners < 0)]
        spare = [
            token_label(t) for n, t in enumerate(contrast.tokens) if n not in contrast.partners
        ]
        if alone:
            lines.append(f"With no partner in the contrast, and so never a cause: {some(alone)}.")
        if spare:
            lines.append(f"With no partner in the text, and so never a baseline: {some(spare)}.")
    return lines


def rows(why: ExplainFindings, found: Causes) -> list[list[Any]]:
    """As in COLUMNS."""
    return [
        [
            c.measured,
            c.estimate,
            c.layer,
            c.position,
            token_label(why.tokens[c.position]),
            c.axis,
            _label(why, c),
            c.score,
            c.baseline,
        ]
        for c in found.causes
    ]


def terminal(why: ExplainFindings, found: Causes) -> str:
    top = [
        [f"{measured:+z.2f}", f"{estimate:+z.2f}", str(layer), token, str(axis), label]
        for measured, estimate, layer, _, token, axis, label, *_ in rows(why, found)[:_IN_TERMINAL]
    ]
    table = Table(["takes", "estimate", "layer", "at", "axis", ""], top)
    return f"{table.text()}\n\n{parts_lines(found.parts)}".rstrip()


def page_data(why: ExplainFindings, found: Causes) -> dict[str, Any]:
    """What report/assets/causes.html and causes.js draw."""
    cells = {}
    for layer, effects in found.effects.items():
        read = why.layers[layer]
        best = largest_in_size(effects, CELL_AXES)
        cells[layer] = {
            "axes": best.ids.tolist(),
            "effects": _rounded(best.values),
            "scores": _rounded(np.take_along_axis(read.scores, best.ids, 1)),
            "labels": {axis: read.page_label(axis) for axis in np.unique(best.ids).tolist()},
            "idle": (read.outliers & (found.contrast is None)).tolist(),
        }
    contrast = found.contrast
    return {
        "cells": cells,
        "causes": [_cause_data(why, cause) for cause in found.causes],
        "contexts": {
            layer: {axis: [vars(one) for one in listed] for axis, listed in by_axis.items()}
            for layer, by_axis in found.contexts.items()
        },
        "partners": contrast
        and ["" if n < 0 else token_label(contrast.tokens[n]) for n in contrast.partners],
    }


def _cause_data(why: ExplainFindings, cause: Cause) -> dict[str, Any]:
    writers: list[tuple[str, float]] = []
    if cause.heads is not None and cause.mlps is not None:
        writers += [(part_name(*place), float(x)) for place, x in np.ndenumerate(cause.heads) if x]
        writers += [(part_name(block, None), x) for block, x in enumerate(cause.mlps.tolist()) if x]
        rest = cause.score - cause.baseline - sum(adds for _, adds in writers)
        writers.append(("embeddings, biases and mean", rest))
    numbers = ("layer", "position", "axis", "score", "baseline", "measured")
    return {key: getattr(cause, key) for key in numbers} | {
        "label": _label(why, cause),
        "writers": sorted(writers, key=lambda pair: -abs(pair[1]))[:_WRITERS],
        "neurons": [(f"{one.block}.{one.neuron}", one.adds) for one in cause.neurons],
        "dependents": list(cause.dependents.items())[:_WRITERS],
    }


def _label(why: ExplainFindings, cause: Cause) -> str:
    """With any name that was given since."""
    return why.layers[cause.layer].caption(cause.axis, max(cause.score, cause.baseline))


def _rounded(values: Any) -> Any:
    return values.astype(np.float64).round(3).tolist()
