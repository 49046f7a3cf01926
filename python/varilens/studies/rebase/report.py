"""The report on a rebased model."""

from functools import partial

from varilens.report.csv_tables import axes_table
from varilens.report.parts import Names, Report, Section, Table, names_of_axes
from varilens.studies.rebase.findings import RebaseFindings
from varilens.studies.rebase.page_data import page_data
from varilens.studies.rebase.verification import NEW_TOKENS
from varilens.studies.rebase.wiring import Unit, Wiring


def report(found: RebaseFindings, names: Names, source: str, tolerance: float) -> Report:
    basis, wiring, (metric, naive, saved) = found.basis, found.wiring, found.checks
    own = names_of_axes(names, found.fingerprint, len(wiring.labels))
    kind = (
        "orthogonal" if basis.orthogonal else f"oblique (condition number {basis.condition:,.0f})"
    )
    same = metric.logit_error <= tolerance
    findings = [
        f"In this {kind} basis the model {'is unchanged' if same else 'has CHANGED'}: its logits "
        f"move by at most {metric.logit_error:.1e} (rounding allows {tolerance:.1e}), and it "
        f"writes {'the same' if metric.same_continuations else 'different'} text.",
        f"With the ordinary norm instead, the logits would move by {naive.logit_error:.2g}"
        + (
            ": this basis needs no special norm."
            if naive.logit_error <= tolerance
            else ": a different model."
        ),
        f"The saved model's logits move by {saved.logit_error:.1e}. "
        + (
            "It loads in stock transformers."
            if found.stock
            else "It loads in varilens; stock transformers refuses it."
        ),
    ]
    if found.obstacles:
        findings.append(f"No stock checkpoint is exact: {'; '.join(found.obstacles)}.")
    checks = Table(
        ["Model", "Largest logit error", "Same top token", f"Same {NEW_TOKENS} greedy tokens"],
        [
            [c.name, f"{c.logit_error:.1e}", f"{c.agreement:.0%}", c.same_continuations]
            for c in found.checks
        ],
    )
    texts = [found.continuations, metric.continuations, naive.continuations]
    written = Table(
        ["Prompt", "Original", metric.name, naive.name],
        list(zip(found.prompts, *texts, strict=True)),
    )
    first = Table(
        ["Model", f"Continues {found.prompts[0][:40]!r}"],
        [[n, t[0]] for n, t in zip(written.columns[1:], texts, strict=True)],
    )
    return Report(
        f"{source} in a new basis",
        findings,
        {
            "fingerprint": found.fingerprint,
            "orthogonal": basis.orthogonal,
            "condition": basis.condition,
            "unchanged": same,
            "tolerance": tolerance,
            "stock": found.stock,
            "obstacles": found.obstacles,
            "prompts": found.prompts,
            "checks": found.checks,
        },
        "\n\n".join(["\n".join(findings), checks.text(), first.text()]),
        [
            Section(
                "Verification",
                "Against the original, at every position. Agreement is for the worst prompt.",
                table=checks,
            ),
            Section(
                "Greedy continuations",
                "A text that differs from the original's is written by the saved weights.",
                table=written,
            ),
        ],
        {
            "verification": checks,
            "axes": axes_table(own, found.fingerprint, label=wiring.labels),
            "heads": _units_table(wiring, "head"),
            "neurons": _units_table(wiring, "neuron"),
        },
        partial(page_data, wiring, own),
        explorer_after=2,
    )


def _units_table(wiring: Wiring, unit: Unit) -> Table:
    return Table(
        [unit, "role", "axis", "weight"],
        (
            [wiring.unit_name(unit, index), role, axis, round(weight, 4)]
            for role, ranking in getattr(wiring, f"{unit}_axes").items()
            for index, links in enumerate(
                zip(ranking.ids.tolist(), ranking.values.tolist(), strict=True)
            )
            for axis, weight in zip(*links, strict=True)
        ),
    )
