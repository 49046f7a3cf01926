"""The report on an explanation."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from varilens.axes.axes import HEDGED
from varilens.core.display import token_label
from varilens.core.ranking import largest_in_size
from varilens.report.heads import DIRECT, parts_table
from varilens.report.parts import Report, Section, Table
from varilens.studies.explain import cause_report
from varilens.studies.explain.findings import (
    STRONGEST,
    Candidate,
    ExplainedLayer,
    ExplainFindings,
    Split,
    Term,
    full_colour,
    terms,
)
from varilens.studies.explain.terminal import terminal

_SUMMARISED = 10
_CHARTED = 12
_PAGE_SCORES = 400_000  # keeps a long text's page to a few megabytes
_TOGETHER = "The fall with the best nodes of the first cause's layer all at their baselines."
_PARTS = f"How far the gap falls when one's output goes to its baseline at every token. {DIRECT}"


def report(why: ExplainFindings, source: str) -> Report:
    read = why.layers[why.layer]
    label = read.caption(why.axis, read.scores[~read.outliers, why.axis].max(initial=0))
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
    sections = []
    if found := why.found:
        findings = cause_report.sentences(why, found) + findings
        rows, parts = cause_report.rows(why, found), parts_table(found.parts)
        summary |= {
            "causes": [dict(zip(cause_report.COLUMNS, row, strict=True)) for row in rows],
            "heads_and_mlps": found.parts,
            "together": found.together,
        }
        tables |= {"causes": Table(cause_report.COLUMNS, rows), "parts": parts}
        together = [[one.nodes, one.measured, one.random] for one in found.together]
        sections = [
            Section(
                "Beside a random basis",
                _TOGETHER,
                table=Table(["nodes", "these axes", "random axes"], together),
            ),
            *([Section("Heads and MLPs", _PARTS, table=parts)] if found.parts else ()),
        ]
    return Report(
        title=f"A text explained in {source}",
        findings=findings,
        summary=summary,
        terminal=terminal(why, findings),
        sections=sections,
        tables=tables,
        view="explain",
        view_data=partial(page_data, why),
    )


def _about_target(why: ExplainFindings, split: Split) -> list[str]:
    versus = f" less that of {_with_rank(split.versus)}" if split.versus else ""
    if split.mean_logit is not None:
        versus = " less the mean logit"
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
    return lines


def _with_rank(token: Candidate) -> str:
    return f"{token_label(token.text)} (rank {token.rank:,})"


def _split_summary(why: ExplainFindings, split: Split) -> dict[str, Any]:
    return {
        "target": split.target,
        "versus": split.versus,
        "total": split.total,
        "mean_logit": split.mean_logit,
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
                score = float(read.scores[position, axis])
                yield [*place, rank, axis, read.caption(axis, score), score]


def page_data(why: ExplainFindings) -> dict[str, Any]:
    """What report/assets/explain.html and explain.js draw."""
    split = _split_data(why, why.split) if why.split else None
    first = [why.axis, *(term.axis for term in (split["axes"] if split else ()))]
    room = _PAGE_SCORES // (len(why.layers) * len(why.tokens))
    return {
        "tokens": list(map(token_label, why.tokens)),
        "layer": why.layer,
        "axis": why.axis,
        "layers": {layer: _layer_data(read, first, room) for layer, read in why.layers.items()},
        "split": split,
        "hedged": "" if why.layers[why.layer].holds_from is None else HEDGED,
        "causes": cause_report.page_data(why, why.found) if why.found else None,
    }


def _split_data(why: ExplainFindings, split: Split) -> dict[str, Any]:
    axes, rest = terms(why, split, _CHARTED)
    adds = [term.contribution for term in axes]
    parts = {term.label: term.contribution for term in rest}
    sums = {"the axes above": sum(adds), **parts, "total": split.total}
    return {
        "axes": axes,
        "ablated": bool(split.ablations),
        "axis_scale": max(map(abs, [*adds, *split.ablations.values()])) or 1,
        "sums": sums,
        "sum_scale": max(map(abs, sums.values())) or 1,
    }


def _layer_data(read: ExplainedLayer, first: list[int], room: int) -> dict[str, Any]:
    """Each token's strongest axes; and whole columns for `first`, then the strongest that fit."""
    best = largest_in_size(read.scores, STRONGEST)
    sizes = np.abs(best.values) * ~read.outliers[:, None]
    strongest = best.ids.ravel()[np.argsort(-sizes.ravel(), kind="stable")].tolist()
    listed = list(dict.fromkeys([*first, *strongest]))
    return {
        "outliers": read.outliers.tolist(),
        "strongest": best.ids.tolist(),
        "scores": best.values.astype(np.float64).round(1).tolist(),
        "labels": {axis: read.page_label(axis) for axis in listed},
        "columns": {
            axis: {
                "scores": read.scores[:, axis].astype(np.float64).round(1).tolist(),
                "full": full_colour(read, axis),
            }
            for axis in listed[: max(room, len(first))]
        },
    }
