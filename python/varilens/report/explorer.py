"""The data behind the explorer; assets/explorer.js draws it."""

from collections.abc import Iterable, Sequence
from typing import Any

from varilens.core.ranking import Ranking
from varilens.core.display import visible
from varilens.report.packing import packed
from varilens.report.parts import plain


def item(text: str, score: float, target: str = "") -> list[Any]:
    """A chip in one of an axis's lists. With the text before and after appended, a context."""
    return [text, round(float(score), 3), target]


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
    """Tokens, heads or neurons to search for, each with the axes that it uses most."""
    return {
        "kind": kind,
        "labels": list(labels),
        "groups": {
            title: {"axes": packed(ranking.ids), "values": packed(ranking.values, rounded=False)}
            for title, ranking in groups.items()
        },
    }
