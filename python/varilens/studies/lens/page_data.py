"""The data behind a lens's page; report/assets/lens.js draws it.

Arrays have a row for each cell of the map: all axes of the first layer, then of the next.
"""

from typing import Any

import numpy as np

from varilens.axes.contexts import BEFORE
from varilens.core.arrays import Matrix
from varilens.core.display import token_label, visible
from varilens.models.spelling import in_running_text
from varilens.report.packing import packed
from varilens.report.parts import Names, names_of_axes
from varilens.studies.lens.csv_tables import context_counts, width_of
from varilens.studies.lens.findings import SAME_AXIS, LensFindings

# Contexts for each axis, and for the whole page: a large model's axes show fewer, so that it opens.
_CONTEXTS, _PAGE_CONTEXTS = 22, 500_000


def page_data(found: LensFindings, names: Names, commands: list[str]) -> dict[str, Any]:
    layers, width = list(found.layers.values()), width_of(found)
    cells = [(axis, number) for number in found.layers for axis in range(width)]
    shown = context_counts(found, _CONTEXTS, _PAGE_CONTEXTS)
    # A very repetitive corpus has fewer distinct contexts, and their number differs by layer.
    top = min(shown["top"], *(x.top.scores.shape[1] for x in layers))
    bottom = min(shown["bottom"], *(x.bottom.scores.shape[1] for x in layers))
    ids = np.vstack([np.hstack([x.top.ids[:, :top], x.bottom.ids[:, :bottom]]) for x in layers])
    scores = [np.hstack([x.top.scores[:, :top], x.bottom.scores[:, :bottom]]) for x in layers]
    # Many axes peak at the same places, so each excerpt is sent once.
    excerpts, excerpt_of = _distinct_rows(ids.reshape(-1, ids.shape[-1]))
    effects = [(x.promotes, x.suppresses) for x in layers if x.promotes and x.suppresses]
    written = np.array([np.hstack([end.ids for end in pair]) for pair in effects], np.int64)
    # Only the tokens in use are sent. The first stands for −1, which pads a window's ends.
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
            "noise": packed([layer.noise for layer in layers]),
            "live": packed([layer.live for layer in layers]),
            "kurtosis": packed([layer.kurtosis for layer in layers]),
            "match": packed(
                [np.full(width, np.nan) if x.match is None else x.match for x in layers]
            ),
            "span": packed([found.span(*cell) for cell in cells]),
            "excerpts": packed(np.searchsorted(used, excerpts)),
            "places": packed(excerpt_of),
            "scores": packed(scores),
            "written": packed(np.searchsorted(used, written)),
            "effects": packed([np.hstack([end.values for end in pair]) for pair in effects]),
        },
    }


def _distinct_rows(rows: Matrix) -> tuple[Matrix, Matrix]:
    """As `np.unique` by rows, which is several times slower."""
    whole = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, inverse = np.unique(whole, return_index=True, return_inverse=True)
    return rows[first], inverse
