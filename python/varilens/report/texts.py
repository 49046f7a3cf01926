"""Quoted texts, as the explorer and the CSV files show them."""

from collections.abc import Iterable, Sequence
from typing import Any

from varilens.axes.quoted_texts import Ends, QuotedText
from varilens.core.display import visible
from varilens.report import explorer
from varilens.report.parts import Table


def text_items(texts: Iterable[QuotedText], ids: Sequence[Any] | None = None) -> list[Any]:
    return [
        [
            *explorer.item(visible(f"{ids[x.row]}" if ids else f"row {x.row}"), x.score),
            "",
            " " + visible(x.opening),
        ]
        for x in texts
    ]


def ends_table(axes: Iterable[int], top: Ends, bottom: Ends) -> Table:
    rows = (
        [axis, pole, round(x.score, 4), x.row, x.opening]
        for axis, *ends in zip(axes, top, bottom, strict=True)
        for pole, texts in zip(("top", "bottom"), ends, strict=True)
        for x in texts
    )
    return Table(["axis", "pole", "score", "row", "opening"], rows)
