"""A layer's axes and their contexts, as the explorer and the CSV files show them."""

from collections.abc import Sequence
from typing import Any

from varilens.axes.components import Components
from varilens.axes.contexts import Context
from varilens.core.visible import token_label, visible
from varilens.report import explorer
from varilens.report.parts import Names, Table


def context_axes(
    axes: Components, names: Names, prefix: str = "", more: Sequence[Sequence[Any]] = ()
) -> list[dict[str, Any]]:
    """Each axis's figures are its percentage of the variance, then one from each of `more`."""

    def items(contexts: Sequence[Context]) -> list[Any]:
        return [
            explorer.item(
                token_label(c.token), c.score, "", visible(c.before), visible(c.after) or " "
            )
            for c in contexts
        ]

    fingerprint = axes.fingerprint
    return [
        explorer.axis(
            f"{prefix}{j}",
            axes.labels[j],
            names.get((fingerprint, j), ""),
            [100 * share, *(column[j] for column in more)],
            {"Highest contexts": items(axes.top[j]), "Lowest contexts": items(axes.bottom[j])},
        )
        for j, share in enumerate(axes.variance)
    ]


def context_tables(layers: dict[Any, Components], names: Names) -> dict[str, Table]:
    marked = [(key, axes, axes.fingerprint) for key, axes in layers.items()]
    return {
        "axes": Table(
            ["layer", "axis", "name", "top_tokens", "variance_share", "basis"],
            [
                [key, j, names.get((mark, j), ""), axes.labels[j], share, mark]
                for key, axes, mark in marked
                for j, share in enumerate(axes.variance)
            ],
        ),
        "contexts": Table(
            ["layer", "axis", "pole", "score", "before", "token", "after"],
            (
                [key, j, pole, c.score, c.before, token_label(c.token), c.after]
                for key, axes in layers.items()
                for pole, by_axis in (("top", axes.top), ("bottom", axes.bottom))
                for j, contexts in enumerate(by_axis)
                for c in contexts
            ),
        ),
    }
