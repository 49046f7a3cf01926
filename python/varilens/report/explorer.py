"""The data behind the explorer; assets/explorer.js draws it."""

import base64
from collections.abc import Iterable, Sequence
from typing import Any

from varilens.core.ranking import Ranking
from varilens.core.visible import visible
from varilens.report.parts import plain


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
