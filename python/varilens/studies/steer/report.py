"""The report on steering."""

from functools import partial
from statistics import geometric_mean

from varilens.core.visible import visible
from varilens.report.parts import Report, Section, Table, listed
from varilens.store.layout import by_stored_key
from varilens.studies.steer import figures
from varilens.studies.steer.findings import SteerFindings


def report(found: SteerFindings, source: str) -> Report:
    rows = found.continuations
    costs: dict[float | None, list[float]] = {}
    for row in rows:
        if row.perplexity:
            costs.setdefault(row.strength, []).append(row.perplexity)
    typical = {strength: geometric_mean(values) for strength, values in costs.items()}
    plain = typical.pop(None, None)
    steered = {strength: cost for strength, cost in sorted(typical.items()) if strength is not None}
    aim = f"toward {found.toward!r}"
    if found.axis is not None:
        aim = f"axis {found.axis} ({visible(found.toward) or 'noise'})"
    findings = [f"Steered {aim} by the rule {found.rule}, at layer {listed(found.layers)}."]
    sections = [
        Section(
            f"“{visible(prompt)}”",
            table=Table(
                ["Strength", "Perplexity", "Continuation"],
                [
                    ["plain" if r.strength is None else f"{r.strength:g}", r.perplexity, r.text]
                    for r in rows
                    if r.prompt == prompt
                ],
            ),
        )
        for prompt in dict.fromkeys(row.prompt for row in rows)
    ]
    terminal = [f"{section.title}\n{section.table.text()}" for section in sections if section.table]
    if plain and steered:
        findings.append(
            f"Perplexity under the plain model is {plain:.1f} for its own text, and from "
            f"{min(steered.values()):.1f} to {max(steered.values()):.1f} when steered."
        )
        draw = partial(figures.fluency, list(steered), list(steered.values()), plain)
        text = (
            "The geometric mean over prompts. Repetitive text has a low perplexity too, so read it."
        )
        sections.append(Section("The cost in fluency", text, draw))
    cells = [by_stored_key(row) for row in rows]
    return Report(
        f"Steering {source}",
        findings,
        {
            "rule": found.rule,
            "toward": found.toward,
            "axis": found.axis,
            "layers": found.layers,
            "continuations": rows,
        },
        "\n\n".join(["\n".join(findings), *terminal]),
        sections,
        {"continuations": Table(list(cells[0]), [list(row.values()) for row in cells])},
    )
