"""The report on a rebased model."""

from functools import partial
from typing import Any

from varilens.core.visible import token_label
from varilens.report import explorer
from varilens.report.parts import Names, Report, Section, Table
from varilens.studies.rebase.verification import NEW_TOKENS, RebaseFindings
from varilens.studies.rebase.wiring import Wiring

_VERBS = {"queries": "query", "keys": "key", "values": "value", "reads": "read", "writes": "write"}


def report(found: RebaseFindings, names: Names, source: str) -> Report:
    basis, wiring, (metric, naive, saved) = found.basis, found.wiring, found.checks
    own = [names.get((found.fingerprint, j), "") for j in range(len(wiring.labels))]
    kind = (
        "orthogonal" if basis.orthogonal else f"oblique (condition number {basis.condition:,.0f})"
    )
    same = metric.same_continuations and metric.agreement == 1
    findings = [
        f"In this {kind} basis the model {'is unchanged' if same else 'has CHANGED'}: its logits "
        "move by at most "
        f"{metric.logit_error:.1e}, and it writes "
        f"{'the same' if metric.same_continuations else 'different'} text.",
        f"With the ordinary norm instead, the logits would move by {naive.logit_error:.2g}"
        + (
            ": this basis needs no special norm."
            if naive.logit_error < 1e-6
            else ": a different model."
        ),
        f"The saved model's logits move by {saved.logit_error:.1e}. "
        + (
            "It loads in stock transformers."
            if found.stock
            else "It loads in varilens; stock transformers refuses it."
        ),
    ]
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
        }
        | {"stock": found.stock, "prompts": found.prompts, "checks": found.checks},
        "\n\n".join(["\n".join(findings), checks.text(), first.text()]),
        [
            Section(
                "Verification",
                "Against the original, at every position. Agreement is for the worst prompt.",
                table=checks,
            ),
            Section("Greedy continuations", table=written),
        ],
        {
            "verification": checks,
            "axes": Table(
                ["axis", "name", "label", "basis"],
                [[j, own[j], label, found.fingerprint] for j, label in enumerate(wiring.labels)],
            ),
            "heads": _units_table(wiring, "head"),
            "neurons": _units_table(wiring, "neuron"),
        },
        partial(_explorer, wiring, own),
        explorer_after=2,
    )


def _units_table(wiring: Wiring, unit: str) -> Table:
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


def _explorer(wiring: Wiring, names: list[str]) -> dict[str, Any]:
    def lists(j: int) -> dict[str, list[Any]]:
        links = wiring.axis(j)
        found = {
            f"{verb.capitalize()} the logits of": [
                explorer.item(token_label(t), x) for t, x in links[verb]
            ]
            for verb in ("raises", "lowers")
        }
        for unit, rankings in (("head", wiring.axis_heads), ("neuron", wiring.axis_neurons)):
            for role, ranking in rankings.items():
                pairs = zip(ranking.ids[j], links[f"{unit} {role}"], strict=True)
                title = f"{unit.capitalize()}s with the largest {_VERBS[role]} weights"
                found[title] = [explorer.item(name, x, f"{unit}={i}") for i, (name, x) in pairs]
        return found

    def catalogue(unit: str) -> dict[str, Any]:
        groups = {
            f"Largest {_VERBS[role]} weights": r
            for role, r in getattr(wiring, f"{unit}_axes").items()
        }
        count = len(next(iter(groups.values())).ids)
        return explorer.catalogue(unit, [wiring.unit_name(unit, i) for i in range(count)], groups)

    heads, neurons = (
        wiring.axis_heads["writes"].values[:, 0],
        abs(wiring.axis_neurons["writes"].values[:, 0]),
    )
    return {
        "columns": ["Head write", "Neuron write"],
        "note": "Head 3.5 is head 5 of block 3, both counted from 0.",
        "axes": [
            explorer.axis(j, label, names[j], [heads[j], neurons[j]], lists(j))
            for j, label in enumerate(wiring.labels)
        ],
        "catalogues": [catalogue("head"), catalogue("neuron")],
    }
