"""The report on a token table."""

from functools import partial
from typing import Any

from varilens.core.visible import token_label
from varilens.report.parts import Link, Names, Report, Section, Table, listed, names_of_axes
from varilens.studies.matrix import figures
from varilens.studies.matrix import report as matrix
from varilens.studies.table.exports import axes_table, explorer_data, joined_tokens, tokens_table
from varilens.studies.table.findings import TableFindings

_SAMPLED_AXES = 12
_OUTLIER_LOADING = 0.4


def report(found: TableFindings, names: Names, source: str) -> Report:
    rotation, axes = found.rotation, len(found.variance)
    own = names_of_axes(names, found.fingerprint, axes)
    findings = _findings(found)
    sampled = sorted({axes * n // _SAMPLED_AXES for n in range(_SAMPLED_AXES)})
    sample = Table(
        ["Axis", "Top tokens"], [[j, joined_tokens(found.top_tokens(j, 7))] for j in sampled]
    )
    return Report(
        f"The axes of {source}",
        findings,
        _summary(found),
        "\n\n".join(["\n".join(findings), sample.text()]),
        _sections(found),
        {"axes": axes_table(found, own), "tokens": tokens_table(found)}
        | matrix.phi_table(rotation),
        partial(explorer_data, found, own),
    )


def _summary(found: TableFindings) -> dict[str, Any]:
    return matrix.summary(found) | {
        "mode": found.mode,
        "fingerprint": found.fingerprint,
        "mean_cosine": found.mean_cosine,
        "words_before": found.words_before,
        "words_after": found.words_after,
        "treatments": found.treatments,
        "intrusion_before": found.intrusion_before,
        "intrusion_after": found.intrusion_after,
        "zipf_correlation": found.zipf_correlation,
        "tokens": len(found.tokens),
        "word_families": found.families.sum(),
        "eigenvalues": found.eigenvalues[:30],
    }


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
