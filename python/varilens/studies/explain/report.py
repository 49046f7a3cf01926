"""An explanation in words."""

from dataclasses import asdict
from typing import Any

from varilens.core.visible import token_label
from varilens.report.parts import Report
from varilens.studies.explain.exports import page_data, tables, terms
from varilens.studies.explain.findings import Candidate, ExplainFindings, Split
from varilens.studies.explain.terminal import terminal

_SUMMARISED = 10


def report(why: ExplainFindings, source: str) -> Report:
    label = why.layers[why.layer].caption(why.axis)
    shown = f"The tokens are scored on axis {why.axis} of layer {why.layer}: {label}"
    findings = [*(_about_target(why, why.split) if why.split else ()), shown]
    summary: dict[str, Any] = {
        "tokens": list(map(token_label, why.tokens)),
        "layer": why.layer,
        "axis": why.axis,
        "label": label,
        "scores": why.layers[why.layer].scores[:, why.axis],
    }
    return Report(
        title=f"A text explained in {source}",
        findings=findings,
        summary=summary | (_split_summary(why, why.split) if why.split else {}),
        terminal=terminal(why, findings),
        sections=[],
        tables=tables(why),
        explorer=lambda: page_data(why),
    )


def _about_target(why: ExplainFindings, split: Split) -> list[str]:
    if split.versus:
        quantity = f"of {_with_rank(split.target)} less that of {_with_rank(split.versus)}"
    else:
        quantity = f"of {_with_rank(split.target)}"
    choices = ", ".join(f"{token_label(c.text)} {c.probability:.1%}" for c in split.likeliest)
    lines = [
        f"The logit {quantity} is {split.total:+z.3f}.",
        f"The {len(split.contributions):,} axes of layer {why.layer} add "
        f"{split.contributions.sum():+z.3f}, and the remainder is {why.remainder:+z.3f}.",
        f"The model's own choices are {choices}.",
    ]
    if "later blocks" in split.parts:
        measured = " An ablation at the last token measures both." if split.ablations else ""
        lines.append(
            f"What an axis adds is its direct path, not its use by later blocks.{measured}"
        )
    if not split.versus:
        lines.append("Adding to every logit alike changes nothing; a gap (versus) leaves that out.")
    return lines


def _with_rank(token: Candidate) -> str:
    return f"{token_label(token.text)} (rank {token.rank:,})"


def _split_summary(why: ExplainFindings, split: Split) -> dict[str, Any]:
    keys = ("axis", "label", "score", "contribution", "fall_if_ablated")
    top = [row for row in terms(why, split, _SUMMARISED) if row[0] is not None]
    return {
        "target": asdict(split.target),
        "versus": split.versus and asdict(split.versus),
        "total": split.total,
        "from_axes": split.contributions.sum(),
        "remainder": why.remainder,
        "parts": split.parts,
        "top": [dict(zip(keys, row, strict=True)) for row in top],
    }
