"""The report on a trace."""

from functools import partial
from typing import Any

import numpy as np

from varilens.core.display import some, visible
from varilens.report.heads import DIRECT, parts_lines, parts_table
from varilens.report.parts import Names, Report, Section, Table
from varilens.report.style import BLUE, GREEN, MUTED, ORANGE, log_scale, panels
from varilens.studies.trace.findings import Sufficiency, TraceFindings

_BASES = {
    None: ("these axes", BLUE),
    "pca": ("PCA", ORANGE),
    "raw": ("raw", GREEN),
    "random": ("random", MUTED),
}
_REASONS = {
    "wrong": "that the model gets wrong",
    "several tokens": "with an answer of several tokens",
    "no difference": "whose texts or answers are the same",
}
_HEADLINE_NODES, _IN_TERMINAL = 10, 8
_SUMMARISED = ("gap", "chosen_on", "held_out", "left_out", "causes", "parts", "curves")


def report(found: TraceFindings, names: Names, source: str) -> Report:
    rows = [
        [
            c.measured,
            c.estimate,
            c.layer,
            c.role,
            c.axis,
            visible(names.get((found.fingerprints[c.layer], c.axis), c.label)),
        ]
        for c in found.causes
    ]
    columns = ["measured", "estimate", "layer", "role", "axis", "label"]
    parts = parts_table(found.parts)
    headline = [one for one in found.curves if one.nodes == _HEADLINE_NODES]
    by_layer = {
        x.layer: [y.recovered.value for y in headline if y.layer == x.layer] for x in headline
    }
    recovered = Table(
        [f"recovered by {_HEADLINE_NODES} nodes at layer", *(name for name, _ in _BASES.values())],
        [[layer, *(f"{share:z.0%}" for share in shares)] for layer, shares in by_layer.items()],
    )
    layer, (ours, *controls) = max(by_layer.items(), key=lambda pair: pair[1][0] - max(pair[1][1:]))
    findings = [
        f"On held-out pairs, {_HEADLINE_NODES} nodes of layer {layer} recover {ours:z.0%} of "
        f"the gap, and those of the best control {max(controls):z.0%}. Of the layers scored, that "
        "one favours these axes most.",
        f"The causes were chosen on {found.chosen_on:,} pairs, and scored on {found.held_out:,} "
        f"others, where the gap between text and contrast is {found.gap:.2f}.",
        *(
            f"Left out {len(x):,} {_REASONS[why]}: {some(x)}."
            for why, x in found.left_out.items()
            if x
        ),
    ]
    sections = [
        Section(
            "Do a few nodes suffice?",
            "A node is an axis at a role. Above, all the layer's other nodes are set to their "
            "mean; below, only these are. Bands are 95% intervals.",
            partial(_curves, found.curves),
            recovered,
        ),
        Section(
            "The causes",
            "The fall in the target's lead when one node takes its score in the contrast.",
            table=Table(columns, rows),
        ),
    ]
    if found.parts:
        sections.append(
            Section(
                "Heads and MLPs",
                f"The same for their outputs, at every token. {DIRECT}",
                partial(_heads, found),
                parts,
            )
        )
    curves = [
        [
            x.layer,
            x.control or "axes",
            x.nodes,
            *vars(x.recovered).values(),
            *vars(x.removed).values(),
        ]
        for x in found.curves
    ]
    ends = [f"{kind}{end}" for kind in ("recovered", "removed") for end in ("", "_low", "_high")]
    terminal = [
        "\n".join(map(visible, findings)),
        recovered.text(),
        Table(columns, rows[:_IN_TERMINAL]).text(),
        parts_lines(found.parts),
    ]
    summary = {key: value for key, value in vars(found).items() if key in _SUMMARISED}
    return Report(
        f"A behaviour traced in {source}",
        findings,
        summary,
        "\n\n".join(filter(None, terminal)),
        sections,
        {
            "causes": Table(columns, rows),
            "parts": parts,
            "recovered": Table(["layer", "basis", "nodes", *ends], curves),
            "left_out": Table(
                ["place", "why"], [[x, why] for why, xs in found.left_out.items() for x in xs]
            ),
        },
    )


def _curves(curves: tuple[Sufficiency, ...]) -> Any:
    layers = list(dict.fromkeys(one.layer for one in curves))
    figure, plots = panels(len(layers), 2, 5.2, sharex=True, sharey="row")
    for plot, (kind, layer) in zip(
        plots, [(k, n) for k in ("recovered", "removed") for n in layers], strict=True
    ):
        for control, (name, colour) in _BASES.items():
            points = [one for one in curves if (one.layer, one.control) == (layer, control)]
            nodes = [one.nodes for one in points]
            values, low, high = np.array(
                [list(vars(getattr(one, kind)).values()) for one in points]
            ).T
            plot.plot(nodes, values, "o-", color=colour, label=name, markersize=3)
            plot.fill_between(nodes, low, high, color=colour, alpha=0.15, linewidth=0)
        log_scale(plot, "x")
        plot.set(
            title=f"Layer {layer}: share {kind}", xticks=nodes, xlabel="Nodes" * (kind == "removed")
        )
    plots[0].legend()
    return figure


def _heads(found: TraceFindings) -> Any:
    figure, (heads, mlps) = panels(2, height=3.4, width_ratios=[3, 1], sharey=True)
    blocks, numbers = np.indices(found.heads.shape).reshape(2, -1)
    values = found.heads.ravel()
    sizes = 260 * np.abs(values) / (np.abs(values).max() or 1)
    heads.scatter(numbers, blocks, sizes, np.where(values > 0, BLUE, ORANGE), linewidths=0)
    heads.set(
        title="Heads: area is the estimate, blue for the target and orange against",
        xlabel="Head",
        ylabel="Block",
    )
    mlps.barh(np.arange(len(found.mlps)), found.mlps, color=np.where(found.mlps > 0, BLUE, ORANGE))
    mlps.set(title="MLPs", xlabel="Estimate")
    heads.locator_params(integer=True)
    return figure
