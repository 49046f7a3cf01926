"""The data behind the explorer; assets/explorer.js draws it."""

import base64
from collections.abc import Iterable, Sequence
from typing import Any

from varilens.analysis.extremes import Ranking
from varilens.analysis.layer import Axes, Context
from varilens.report.parts import Names, Table, plain
from varilens.visible import short_label, token_label, visible


def item(text: str, score: float, target: str = "", before: str = "", after: str = "") -> list[Any]:
    return [text, round(float(score), 3), target, *([before, after] if before or after else [])]


def axis(
    key: int | str, label: str, name: str, figures: Iterable[Any], lists: dict[str, list[Any]]
) -> dict[str, Any]:
    figures = [f if f is None else float(f"{f:.5g}") for f in plain(list(figures))]
    return {
        "id": str(key),
        "label": label,
        "name": visible(name),
        "figures": figures,
        "lists": lists,
    }


def catalogue(kind: str, labels: Sequence[str], groups: dict[str, Ranking]) -> dict[str, Any]:
    """Things to search for, each with the axes that it uses."""

    def packed(array: Any, dtype: str) -> str:
        return base64.b64encode(array.astype(dtype).tobytes()).decode()

    return {
        "kind": kind,
        "labels": list(labels),
        "groups": {
            title: {"axes": packed(ranking.ids, "<u2"), "values": packed(ranking.values, "<f4")}
            for title, ranking in groups.items()
        },
    }


def context_label(axes: Axes, index: int) -> str:
    return short_label(context.token for context in axes.top[index])


def context_axes(
    axes: Axes, names: Names, prefix: str = "", more: Sequence[Sequence[Any]] = ()
) -> list[dict[str, Any]]:
    """Each axis's figures are its percentage of the variance, then one from each of `more`."""

    def items(contexts: Sequence[Context]) -> list[Any]:
        return [
            item(token_label(c.token), c.score, "", visible(c.before), visible(c.after) or " ")
            for c in contexts
        ]

    fingerprint = axes.fingerprint
    return [
        axis(
            f"{prefix}{j}",
            context_label(axes, j),
            names.get((fingerprint, j), ""),
            [100 * share, *(column[j] for column in more)],
            {"Highest contexts": items(axes.top[j]), "Lowest contexts": items(axes.bottom[j])},
        )
        for j, share in enumerate(axes.variance)
    ]


def context_tables(layers: dict[Any, Axes], names: Names) -> dict[str, Table]:
    marked = [(key, axes, axes.fingerprint) for key, axes in layers.items()]
    return {
        "axes": Table(
            ["layer", "axis", "name", "top_tokens", "variance_share", "basis"],
            [
                [key, j, names.get((mark, j), ""), context_label(axes, j), share, mark]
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
