"""The report on a token table."""

from functools import partial
from typing import Any

from varilens.core.visible import token_label
from varilens.report import explorer
from varilens.report.parts import Link, Names, Report, Section, Table, listed
from varilens.studies.matrix import figures
from varilens.studies.matrix import report as matrix
from varilens.studies.table.analysis import TableFindings

_SAMPLED_AXES = 12
_OUTLIER_LOADING = 0.4


def report(found: TableFindings, names: Names, source: str) -> Report:
    rotation, axes = found.rotation, len(found.variance)
    own = [names.get((mark, j), "") for mark in [found.fingerprint] for j in range(axes)]
    findings = _findings(found)
    sampled = sorted({axes * n // _SAMPLED_AXES for n in range(_SAMPLED_AXES)})
    sample = Table(["Axis", "Top tokens"], [[j, _tokens(found.top_tokens(j, 7))] for j in sampled])
    keys = ("mode", "fingerprint", "mean_cosine", "words_before", "words_after", "treatments")
    measures = ("intrusion_before", "intrusion_after", "zipf_correlation")
    return Report(
        f"The axes of {source}",
        findings,
        matrix.summary(found)
        | {key: getattr(found, key) for key in keys + measures}
        | {"tokens": len(found.tokens), "word_families": found.families.sum()}
        | {"eigenvalues": found.eigenvalues[:30]},
        "\n\n".join(["\n".join(findings), sample.text()]),
        _sections(found),
        {"axes": _axes_table(found, own), "tokens": _tokens_table(found)}
        | matrix.phi_table(rotation),
        partial(_explorer, found, own),
    )


def _tokens(tokens: list[str]) -> str:
    return " ".join(map(token_label, tokens))


def _findings(found: TableFindings) -> list[str]:
    before, after, axes = found.before, found.after, len(found.variance)
    row = "coordinate" if found.mode == "r" else "token"
    lines = [
        f"On these {axes} axes, one axis carries {after.top_share:.1%} of a {row}'s squared "
        f"loadings on average, against {before.top_share:.1%} before rotation, and "
        f"{after.one_salient:.0%} of {row}s have exactly one salient loading.",
        f"Word families: {found.families.sum()} of the axes. Axis {after.giant_axis} is the "
        f"main axis of {after.giant_share:.0%} of all {row}s"
        + (": a giant factor." if found.has_giant else "."),
    ]
    if found.intrusion_after and found.intrusion_before:
        lines.append(
            f"Word intrusion scores {found.intrusion_after:.2f}, against "
            f"{found.intrusion_before:.2f} before rotation (1 is chance)."
        )
    if found.mode == "r":
        first = abs(found.rotation.pattern[:, 0])
        outliers = [j for j in (-first).argsort().tolist() if first[j] > _OUTLIER_LOADING]
        lines.append(
            f"Axis 0 rests on {len(outliers)} coordinates, led by: {listed(outliers[:10])}."
        )
    structure = matrix.structure_findings(found)
    # In a bifactor solution the general factor is the finding.
    lines = [structure.pop(), *lines, *structure] if found.bifactor else lines + structure
    if found.zipf_correlation is not None:
        lines.append(
            f"Over ordinary words, the general loading correlates {found.zipf_correlation:.2f} "
            "with Zipf frequency."
        )
    return [*lines, f"Rotation: {found.rotation.describe()}."]


def _sections(found: TableFindings) -> list[Section]:
    by_token = found.mode != "r"
    examples = [
        token_label(found.tokens[i]) if by_token else f"coordinate {i}" for i in found.examples
    ]
    columns = {"Before": found.before, "After": found.after}
    if found.words_before and found.words_after:
        columns |= {
            "Ordinary words, before": found.words_before,
            "Ordinary words, after": found.words_after,
        }
    shares = found.eigenvalues / found.eigenvalues.sum()
    sections = [
        Section(
            "Before and after",
            "Six rows on every axis. They are spread over the percentiles of top share after "
            "rotation, so they are typical cases as well as good ones.",
            partial(figures.before_and_after, found, examples),
        ),
        matrix.simplicity_section(columns, partial(figures.top_share_and_history, found)),
        Section(
            "Components",
            f"The first principal component holds {shares[0]:.1%} of the variance. Two tokens of "
            f"the original table have a mean cosine of {found.mean_cosine:.2f}.",
            partial(figures.scree, shares, len(found.variance)),
        ),
        *matrix.structure_sections(found, found.zipf if by_token else None),
    ]
    if by_token:
        crossed = [
            [Link(token_label(found.tokens[i]), f"token={i}")]
            + [
                Link(f"{value:+.2f} {found.labels[j]}", f"axis={j}")
                for j, value in found.cross_loadings(i)[:3]
            ]
            for i in dict.fromkeys(found.examples.tolist())
        ]
        heads = ["Token", "Largest", "Second", "Third"][: len(crossed[0])]
        text = "The same tokens' largest loadings: often one for form and one for meaning."
        sections.insert(1, Section("Cross-loadings", text, table=Table(heads, crossed)))
    if found.treatments:
        rows = [
            [t.name, t.mean_cosine, f"{t.first_component:.1%}", f"{t.giant_share:.1%}"]
            for t in found.treatments
        ]
        sections.append(
            Section(
                "The common direction, three ways",
                "The axes on this page are of the table after conceptor negation. To compare, each "
                "row here uses the Q-mode solution with up to 30 factors.",
                table=Table(
                    ["Treatment", "Mean cosine", "First component", "Tokens on the commonest axis"],
                    rows,
                ),
            )
        )
    return sections


def _axes_table(found: TableFindings, names: list[str]) -> Table:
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
        ],
        (
            [
                j,
                name,
                _tokens(found.top_tokens(j, 20)),
                _tokens(found.top_tokens(j, lowest=True)),
                found.variance[j],
                found.primary_counts[j],
                found.families[j],
                None if stability is None else stability[j],
                mark,
            ]
            for j, name in enumerate(names)
        ),
    )


def _tokens_table(found: TableFindings) -> Table:
    ids, values = found.token_axes.ids, found.token_axes.values
    heads = [f"{what}_{n + 1}" for n in range(ids.shape[1]) for what in ("axis", "loading")]
    return Table(
        ["id", "token", *heads],
        (
            [
                i,
                token_label(token),
                *(
                    x
                    for j, v in zip(ids[i].tolist(), values[i].tolist(), strict=True)
                    for x in (j, round(v, 4))
                ),
            ]
            for i, token in enumerate(found.tokens)
        ),
    )


def _explorer(found: TableFindings, names: list[str]) -> dict[str, Any]:
    tokens, short = [token_label(token) for token in found.tokens], found.labels
    columns = {
        "Variance %": 100 * found.variance / found.variance.sum(),
        "Main for": found.primary_counts,
    }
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
        "note": ""
        if "Stability" in columns
        else "Stability is unknown: it needs two starts or more (--starts).",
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
