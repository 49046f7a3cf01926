"""A token table's axes in full: as CSV tables, and as the explorer's data."""

from collections.abc import Iterator, Sequence
from typing import Any

from varilens.core.arrays import row_blocks
from varilens.core.visible import token_label
from varilens.report import explorer
from varilens.report.parts import Table
from varilens.studies.table.findings import TableFindings

_STABLE = 0.9


def joined_tokens(tokens: list[str]) -> str:
    return " ".join(map(token_label, tokens))


def start_caution(found: TableFindings) -> str:
    if found.stability is None:
        return "Many axes depend on where the search starts; --starts 3 measures which."
    return (
        f"Axes can depend on where the search starts: {(found.stability > _STABLE).sum()} of these "
        f"{len(found.stability)} have a stability above {_STABLE} over "
        f"{len(found.rotation.solutions)} starts."
    )


def axes_table(found: TableFindings, names: list[str]) -> Table:
    mark, stability = found.fingerprint, found.stability
    return Table(
        [
            "axis",
            "name",
            "top_tokens",
            "bottom_tokens",
            "variance",
            "primary_for",
            "word_family",
            "stability",
            "basis",
            "kurtosis",
            "noise",
        ],
        (
            [
                j,
                name,
                joined_tokens(found.top_tokens(j, 20)),
                joined_tokens(found.top_tokens(j, lowest=True)),
                found.variance[j],
                found.primary_counts[j],
                found.families[j],
                None if stability is None else stability[j],
                mark,
                None if found.kurtosis is None else found.kurtosis[j],
                None if found.noise is None else found.noise[j],
            ]
            for j, name in enumerate(names)
        ),
    )


def tokens_table(found: TableFindings) -> Table:
    ids, values = found.token_axes.ids, found.token_axes.values
    heads = [f"{what}_{n + 1}" for n in range(ids.shape[1]) for what in ("axis", "loading")]

    def rows() -> Iterator[Sequence[Any]]:
        for block in row_blocks(len(ids), len(heads)):
            columns = [range(block.start, block.stop), map(token_label, found.tokens[block])]
            for axes, loadings in zip(ids[block].T, values[block].T, strict=True):
                columns += [axes.tolist(), loadings.astype(float).round(4).tolist()]
            yield from zip(*columns, strict=True)

    return Table(["id", "token", *heads], rows())


def explorer_data(found: TableFindings, names: list[str]) -> dict[str, Any]:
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
        "note": start_caution(found),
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
