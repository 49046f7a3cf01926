"""The data behind a lens's page; report/assets/lens.js draws it.

Arrays have a row for each cell of the map: all axes of the first layer, then of the next.
"""

import base64
from typing import Any

import numpy as np

from varilens.axes.contexts import BEFORE
from varilens.core.arrays import Matrix
from varilens.core.visible import token_label, visible
from varilens.models.spelling import in_running_text
from varilens.report.parts import Names, names_of_axes
from varilens.studies.lens.exports import places_within, width_of
from varilens.studies.lens.findings import SAME_AXIS, LensFindings

_MOST_PLACES, _PLACES = 500_000, 22  # a large model's axes show fewer each, so that the page opens


def page_data(found: LensFindings, names: Names, commands: list[str]) -> dict[str, Any]:
    layers, width = list(found.layers.values()), width_of(found)
    cells = [(axis, number) for number in found.layers for axis in range(width)]
    shown = places_within(found, _MOST_PLACES, _PLACES)
    # A very repetitive corpus has fewer places, and some layers leave out more than others.
    top = min(shown["top"], *(x.top.scores.shape[1] for x in layers))
    bottom = min(shown["bottom"], *(x.bottom.scores.shape[1] for x in layers))
    ids = np.vstack([np.hstack([x.top.ids[:, :top], x.bottom.ids[:, :bottom]]) for x in layers])
    scores = [np.hstack([x.top.scores[:, :top], x.bottom.scores[:, :bottom]]) for x in layers]
    # Many axes peak at the same places, so each excerpt is sent once.
    excerpts, excerpt_of = _distinct_rows(ids.reshape(-1, ids.shape[-1]))
    effects = [(x.promotes, x.suppresses) for x in layers if x.promotes and x.suppresses]
    written = np.array([np.hstack([end.ids for end in pair]) for pair in effects], np.int64)
    # Tokens are numbered afresh. The first stands for −1, which is beyond the end of a window.
    used = np.unique(np.concatenate([[-1], excerpts.ravel(), written.ravel()]))
    running = in_running_text(found.tokens)
    return {
        "layers": list(found.layers),
        "width": width,
        "nulls": [layer.null_kurtosis for layer in layers],
        "sameAxis": SAME_AXIS,
        "commands": commands,
        "labels": [found.label(*cell) for cell in cells],
        "names": [visible(n) for x in layers for n in names_of_axes(names, x.fingerprint, width)],
        "tokens": ["", *(token_label(found.tokens[i]) for i in used[1:])],
        "texts": ["", *(running[i] for i in used[1:])],
        "before": BEFORE,
        "excerptLength": ids.shape[-1],
        "highest": top,
        "arrays": {
            "noise": _packed([layer.noise for layer in layers]),
            "live": _packed([layer.live for layer in layers]),
            "kurtosis": _packed([layer.kurtosis for layer in layers]),
            "match": _packed(
                [np.full(width, np.nan) if x.match is None else x.match for x in layers]
            ),
            "span": _packed([found.span(*cell) for cell in cells]),
            "excerpts": _packed(np.searchsorted(used, excerpts)),
            "places": _packed(excerpt_of),
            "scores": _packed(scores),
            "written": _packed(np.searchsorted(used, written)),
            "effects": _packed([np.hstack([end.values for end in pair]) for pair in effects]),
        },
    }


def _distinct_rows(rows: Matrix) -> tuple[Matrix, Matrix]:
    """As `np.unique` by rows, which is several times slower."""
    whole = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, inverse = np.unique(whole, return_index=True, return_inverse=True)
    return rows[first], inverse


def _packed(values: Any) -> list[str]:
    """The narrowest type that will do, and the bytes. Fractions keep three digits."""
    array = np.asarray(values)
    if array.dtype.kind == "f":
        dtype = np.dtype(np.float32 if (np.abs(array) > 60_000).any() else np.float16)
    else:
        dtype = np.min_scalar_type(int(array.max(initial=0)))
    return [dtype.name, base64.b64encode(array.astype(dtype.newbyteorder("<")).tobytes()).decode()]
