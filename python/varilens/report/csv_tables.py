"""The CSV tables that several studies write."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

from varilens.axes.contexts import Context
from varilens.core.display import token_label
from varilens.report.parts import Table

_label = lru_cache(2**16)(token_label)  # the same tokens fill many rows


def axes_table(names: list[str], fingerprint: str, **columns: Iterable[Any] | None) -> Table:
    """axes.csv, which `read_names` reads back. A column that is None is left empty."""
    filled = [[None] * len(names) if column is None else column for column in columns.values()]
    rows = enumerate(zip(names, *filled, strict=True))
    return Table(["axis", "name", *columns, "basis"], ([j, *row, fingerprint] for j, row in rows))


def contexts_table(top: Iterable[Sequence[Context]], bottom: Iterable[Sequence[Context]]) -> Table:
    """contexts.csv, from each axis's highest and lowest contexts."""
    rows = (
        [axis, pole, c.score, c.before, _label(c.token), c.after]
        for axis, (highest, lowest) in enumerate(zip(top, bottom, strict=True))
        for pole, contexts in (("top", highest), ("bottom", lowest))
        for c in contexts
    )
    return Table(["axis", "pole", "score", "before", "token", "after"], rows)


def by_layer(layers: Collection[Any], table_of: Callable[[Any], Table]) -> Table:
    """Each layer's table in turn, behind a column of layers. Rows are made as they are written."""
    rows = ([layer, *row] for layer in layers for row in table_of(layer).rows)
    return Table(["layer", *table_of(next(iter(layers))).columns], rows)


def spaced_tokens(tokens: Iterable[str]) -> str:
    """Several tokens in one cell. Their labels hold no spaces, so spaces can separate them."""
    return " ".join(map(_label, tokens))
