"""The report on steering."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import geometric_mean

from varilens.core.display import visible
from varilens.report.parts import Report, Section, Table, listed
from varilens.studies.steer import figures
from varilens.studies.steer.findings import Continuation, SteerFindings
from varilens.studies.steer.sections import flat_table, measurements


def report(found: SteerFindings, source: str) -> Report:
    rows, findings, sections = found.continuations, [_headline(found)], []
    tables = {"continuations": flat_table(rows)}
    for name, finding, section, records in measurements(found):
        findings.append(finding)
        sections.append(section)
        tables[name] = flat_table(records)
    sections += _continuations(rows)
    terminal = [f"{section.title}\n{section.table.text()}" for section in sections if section.table]
    steered = _typical_perplexities(rows)
    plain = steered.pop(None, None)
    if plain and steered and not (found.sweep or found.task or found.erasures):
        low, high = (f"{pick(steered.values()):.1f}" for pick in (min, max))
        findings.append(
            f"Perplexity under the plain model is {plain:.1f} for its own text, and "
            f"{low if low == high else f'from {low} to {high}'} when steered."
        )
        strengths = sorted(strength for strength in steered if strength is not None)
        draw = partial(figures.fluency, strengths, [steered[t] for t in strengths], plain)
        text = (
            "The geometric mean over prompts. Repetitive text has a low perplexity too, so read it."
        )
        sections.append(Section("The cost in fluency", text, draw))
    keys = ("rule", "toward", "axis", "layers", "strength", "continuations")
    return Report(
        f"Steering {source}",
        findings,
        {key: getattr(found, key) for key in (*keys, "sweep", "erasures", "leaks", "task")},
        "\n\n".join(["\n".join(findings), *terminal]),
        sections,
        tables,
    )


def _headline(found: SteerFindings) -> str:
    where = f"at layer {listed(found.layers)}"
    if found.rule == "erase":
        return f"Erased what sets {found.toward!r} apart, {where}."
    aim = f"toward {found.toward!r}"
    if found.axis is not None:
        aim = f"axis {found.axis} ({visible(found.toward) or 'noise'})"
    elif found.concept is None:
        aim = "along the vector"
    elif found.task:
        aim = "toward the task"
    return f"Steered {aim} by the rule {found.rule}, {where}."


def _continuations(rows: Sequence[Continuation]) -> Iterator[Section]:
    for prompt in dict.fromkeys(row.prompt for row in rows):
        cells = [
            ["plain" if row.strength is None else f"{row.strength:g}", row.perplexity, row.text]
            for row in rows
            if row.prompt == prompt
        ]
        table = Table(["Strength", "Perplexity", "Continuation"], cells)
        yield Section(f"“{visible(prompt)}”", table=table)


def _typical_perplexities(rows: Sequence[Continuation]) -> dict[float | None, float]:
    costs: dict[float | None, list[float]] = {}
    for row in rows:
        if row.perplexity:
            costs.setdefault(row.strength, []).append(row.perplexity)
    return {strength: geometric_mean(values) for strength, values in costs.items()}
