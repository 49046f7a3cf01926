"""The data behind a token table's explorer."""

from typing import Any

from varilens.core.display import token_label
from varilens.report import explorer
from varilens.studies.table.findings import TableFindings


def page_data(found: TableFindings, names: list[str], note: str) -> dict[str, Any]:
    tokens, short = [token_label(token) for token in found.tokens], found.labels
    columns = {
        "Variance %": 100 * found.variance / found.variance.sum(),
        "Main for": found.primary_counts,
    }
    if found.kurtosis is not None:
        columns["Kurtosis"] = found.kurtosis
    if found.stability is not None:
        columns["Stability"] = found.stability

    def pole(ranking: Any, j: int) -> list[Any]:
        pairs = zip(ranking.ids[j], ranking.values[j], strict=True)
        return [explorer.item(tokens[i], value, f"token={i}") for i, value in pairs]

    def related(j: int) -> list[Any]:
        pairs = zip(found.related.ids[j], found.related.values[j], strict=True)
        return [
            explorer.item(f"{i}: {names[i] or short[i]}", r, f"axis={i}")
            for i, r in pairs
            if i != j
        ]

    return {
        "columns": list(columns),
        "first": f"axis={found.families.argmax() if found.families.any() else len(names) // 2}",
        "note": note,
        "axes": [
            explorer.axis(
                j,
                short[j],
                name,
                [column[j] for column in columns.values()],
                {
                    "Highest tokens": pole(found.top, j),
                    "Lowest tokens": pole(found.bottom, j),
                    "Related axes (correlation of squared loadings)": related(j),
                },
            )
            for j, name in enumerate(names)
        ],
        "catalogues": [explorer.catalogue("token", tokens, {"Largest loadings": found.token_axes})],
    }
