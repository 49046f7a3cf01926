"""The report on an explanation."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from varilens.core.ranking import largest_in_size
from varilens.core.display import token_label
from varilens.report.parts import Report, Table
from varilens.studies.explain.findings import Candidate, ExplainFindings, Split
from varilens.studies.explain.highlights import STRONGEST, Term, terms
from varilens.studies.explain.page_data import page_data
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
    columns = ["layer", "position", "token", "outlier", "rank", "axis", "label", "score"]
    tables = {"strongest": Table(columns, _strongest(why))}
    if why.split:
        summary |= _split_summary(why, why.split)
        axes, rest = terms(why, why.split, len(why.contributions))
        tables["contributions"] = Table(Term._fields, axes + rest)
    return Report(
        title=f"A text explained in {source}",
        findings=findings,
        summary=summary,
        terminal=terminal(why, findings),
        sections=[],
        tables=tables,
        view="explain",
        view_data=partial(page_data, why),
    )


def _about_target(why: ExplainFindings, split: Split) -> list[str]:
    versus = f" less that of {_with_rank(split.versus)}" if split.versus else ""
    choices = ", ".join(f"{token_label(c.text)} {c.probability:.1%}" for c in split.likeliest)
    lines = [
        f"The logit of {_with_rank(split.target)}{versus} is {split.total:+z.3f}.",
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
    return {
        "target": split.target,
        "versus": split.versus,
        "total": split.total,
        "from_axes": split.contributions.sum(),
        "remainder": why.remainder,
        "parts": split.parts,
        "top": [term._asdict() for term in terms(why, split, _SUMMARISED)[0]],
    }


def _strongest(why: ExplainFindings) -> Iterator[list[Any]]:
    for layer, read in why.layers.items():
        best = largest_in_size(read.scores, STRONGEST).ids.tolist()
        for position, (token, axes) in enumerate(zip(why.tokens, best, strict=True)):
            place = [layer, position, token_label(token), bool(read.outliers[position])]
            for rank, axis in enumerate(axes, 1):
                yield [*place, rank, axis, read.caption(axis), float(read.scores[position, axis])]
