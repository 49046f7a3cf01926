"""A layer's axes and their contexts, as the explorer and the CSV files show them."""

from collections.abc import Sequence
from typing import Any

from varilens.axes.components import Components
from varilens.axes.contexts import Context
from varilens.core.display import token_label, visible
from varilens.report import explorer
from varilens.report.csv_tables import axes_table, by_layer, contexts_table
from varilens.report.parts import Names, Table, names_of_axes


def context_axes(
    axes: Components, names: Names, prefix: str = "", more: Sequence[Sequence[Any]] = ()
) -> list[dict[str, Any]]:
    """Each axis's figures are its percentage of the variance, then one from each of `more`."""
    fingerprint = axes.fingerprint
    return [
        explorer.axis(
            f"{prefix}{j}",
            axes.labels[j],
            names.get((fingerprint, j), ""),
            [100 * share, *(column[j] for column in more)],
            {
                "Highest contexts": context_items(axes.top[j]),
                "Lowest contexts": context_items(axes.bottom[j]),
            },
        )
        for j, share in enumerate(axes.variance)
    ]


def context_tables(layers: dict[Any, Components], names: Names) -> dict[str, Table]:
    """axes.csv and contexts.csv."""

    def axes_of(layer: Any) -> Table:
        axes = layers[layer]
        own = names_of_axes(names, axes.fingerprint, len(axes.variance))
        return axes_table(
            own, axes.fingerprint, top_tokens=axes.labels, variance_share=axes.variance
        )

    return {
        "axes": by_layer(layers, axes_of),
        "contexts": by_layer(layers, lambda n: contexts_table(layers[n].top, layers[n].bottom)),
    }


def context_items(contexts: Sequence[Context]) -> list[Any]:
    return [
        [*explorer.item(token_label(c.token), c.score), visible(c.before), visible(c.after)]
        for c in contexts
    ]
