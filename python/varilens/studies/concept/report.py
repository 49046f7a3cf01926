"""The report on a concept."""

from functools import partial
from typing import Any

from varilens.core.visible import token_label
from varilens.report.parts import Bar, Link, Names, Report, Section, Table, listed
from varilens.studies.concept import figures
from varilens.studies.concept.analysis import ConceptFindings
from varilens.studies.concept.overlap import Overlap
from varilens.studies.concept.separation import Separation
from varilens.studies.layer.contexts import context_axes, context_label, context_tables

_PROFILED_AXES = 12


def report(found: ConceptFindings, names: Names, source: str) -> Report:
    findings, verdicts = _findings(found), found.verdicts
    all_axes: dict[Any, Any] = {layer: reading.axes for layer, reading in found.layers.items()}
    keys = (
        "name",
        "corpus",
        "corpus_rows",
        "matched_rows",
        "matched",
        "examples",
        "repeats",
        "within_pairs",
        "focus",
        "chance",
    )
    return Report(
        f"{' versus '.join(found.concept.contrast)}, in {source}",
        findings,
        {key: getattr(found, key) for key in keys}
        | vars(verdicts)
        | {"contrast": found.concept.contrast, "held_out_in_subspace": found.subspace.held_out},
        "\n".join([*findings, "", _verdict_table(found).text()]),
        _sections(found, names),
        {"layers": _layers_table(found), "gains": _gains_table(found)}
        | context_tables(all_axes | {"subspace": found.subspace.axes}, names),
        partial(_explorer, found, names),
        explorer_after=2,
    )


def _d(found: Separation) -> str:
    return f"{found.d:.2f} ({found.d_low:.2f} to {found.d_high:.2f})"


def _auc(found: Separation) -> str:
    return f"{found.auc:.2f} ({found.auc_low:.2f} to {found.auc_high:.2f})"


def _findings(found: ConceptFindings) -> list[str]:
    verdicts, ends = found.verdicts, " ".join(map(token_label, found.matched_tokens[:5]))
    advice = (
        "No layer is recommended"
        if verdicts.recommended is None
        else f"Use layer {verdicts.recommended}"
    )
    reference = (
        f"The reference set is the corpus's {found.matched_rows:,} states at the tokens that end "
        f"the examples ({ends})."
        if found.matched
        else "The corpus has too few states like the examples' last tokens "
        f"({found.matched_rows:,} at {ends}), "
        "so prominence was judged against all its states. Give more text, or fewer factors."
    )
    return [
        f"{advice}: {verdicts.reason.removesuffix('.')}.",
        f"Decodable at layers: {listed(verdicts.decodable)}. With the layer chosen inside each "
        f"training fold, held-out d is {_d(verdicts.nested)} and AUC {_auc(verdicts.nested)}.",
        f"Prominent at layers: {listed(verdicts.prominent)}. {reference}",
        f"From {found.examples:,} "
        f"examples{f' (without {found.repeats} repeats)' * bool(found.repeats)}, "
        f"{found.shuffles} shuffles {'within pairs' if found.within_pairs else 'of all labels'}, "
        f"and {found.corpus_rows:,} tokens of {found.corpus}.",
    ]


def _verdict_table(found: ConceptFindings) -> Table:
    return Table(
        ["Layer", "Decodable p", "Prominent p", "Held-out d", "Held-out AUC", "Quota"],
        [
            [
                n,
                f"{t.p_decodable:.3f}",
                f"{t.p_prominent:.3f}",
                _d(t.separation),
                _auc(t.separation),
                f"{found.layers[n].quota:.3f}",
            ]
            for n, t in found.verdicts.tests.items()
        ],
    )


def _sections(found: ConceptFindings, names: Names) -> list[Section]:
    reading, inner = found.layers[found.focus], found.subspace
    profile, mark = reading.profile, reading.axes.fingerprint
    aligned = (-abs(reading.arrow_on_axes)).argsort()[:_PROFILED_AXES].tolist()
    rows = [
        [
            Link(
                f"{j}: {names.get((mark, j)) or context_label(reading.axes, j)}",
                f"axis=L{found.focus}.{j}",
            ),
            f"{reading.arrow_on_axes[j]:+.2f}",
            *(Bar(gains[j]) for gains in profile.gains.values()),
        ]
        for j in aligned
    ]
    heads = ["Axis", "Arrow", *(f"{name} ({size} rows)" for name, size in profile.sizes.items())]
    best = int(abs(inner.arrow_on_axes).argmax())
    sections = [
        Section(
            "Layer by layer",
            "The arrow is the difference of the two classes' mean states. A concept is decodable "
            "where "
            "the arrow is longer than shuffled labels give and separates held-out examples, and "
            "prominent where more of it lies in the reference set's leading directions. The grey "
            "bands are for each layer alone; the p-values allow for all the layers tried.",
            partial(figures.verdicts, found),
            _verdict_table(found),
        ),
        Section(
            f"What the conceptors keep at layer {found.focus}",
            "Gains along the axes most aligned with the arrow. These axes hold "
            f"{profile.trace_shares['pooled']:.0%} of the pooled conceptor's trace when all "
            f"{len(reading.arrow_on_axes)} are counted. Follow an axis to its contexts.",
            table=Table(heads, rows),
        ),
        Section(
            "Against the whole corpus",
            "Capture is the share of the arrow inside the leading directions of all the corpus's "
            "states. It says where the arrow points, not how strong it is.",
            partial(figures.capture, found),
        ),
        Section(
            "Inside the conceptor",
            f"Its {len(inner.gains)} leading directions hold "
            f"{(inner.arrow_on_axes**2).sum():.0%} of the arrow "
            f"and {inner.trace_share:.0%} of the trace. Rotating them adds names, not "
            f"separation: axis S{best} "
            "is the one nearest the arrow. Each fold fits, chooses and signs its axes without "
            "its held-out rows.",
            partial(figures.subspace, inner),
        ),
    ]
    return sections + ([_overlap_section(found.overlap)] if found.overlap else [])


def _overlap_section(overlap: Overlap) -> Section:
    names = list(enumerate(overlap.basis.names))
    tables = (overlap.correlations, overlap.structure_d, overlap.pattern_d)
    return Section(
        "Several concepts",
        "A structure score projects on one arrow, and picks up whatever correlates with it. A "
        "pattern "
        "score holds the other concepts fixed. Each d is for held-out examples.",
        table=Table(
            ["Examples of", "Axis of", "Correlation of arrows", "d, structure", "d, pattern"],
            [
                [a, b, *(f"{table[i, j]:z.2f}" for table in tables)]
                for i, a in names
                for j, b in names
            ],
        ),
    )


def _layers_table(found: ConceptFindings) -> Table:
    def measures(layer: int) -> dict[str, Any]:
        reading, test = found.layers[layer], found.verdicts.tests[layer]
        row = {
            "layer": layer,
            "quota": reading.quota,
            "p_decodable": test.p_decodable,
            "p_prominent": test.p_prominent,
        }
        for name, band in (vars(test) | vars(reading)).items():
            if hasattr(band, "null_high"):
                row |= {
                    f"{name}_{part}".removesuffix("_value"): x for part, x in vars(band).items()
                }
        return row | vars(test.separation)

    rows = list(map(measures, found.layers))
    return Table(list(rows[0]), [list(row.values()) for row in rows])


def _gains_table(found: ConceptFindings) -> Table:
    return Table(
        ["layer", "axis", "arrow", *found.layers[found.focus].profile.gains],
        (
            [layer, j, loading, *(gains[j] for gains in reading.profile.gains.values())]
            for layer, reading in found.layers.items()
            for j, loading in enumerate(reading.arrow_on_axes)
        ),
    )


def _explorer(found: ConceptFindings, names: Names) -> dict[str, Any]:
    inner, axes = found.subspace, []
    for layer in sorted(found.layers, key=lambda layer: layer != found.focus):
        reading = found.layers[layer]
        more = [reading.arrow_on_axes.tolist(), reading.profile.gains["pooled"].tolist()]
        axes += context_axes(reading.axes, names, f"L{layer}.", more)
        if layer == found.focus:
            axes += context_axes(
                inner.axes, names, "S", [inner.arrow_on_axes.tolist(), [None] * len(inner.gains)]
            )
    return {
        "columns": ["Variance %", "Arrow", "Gain"],
        "note": "L8.3 is axis 3 of layer 8. Axes that begin with S lie inside the conceptor.",
        "axes": axes,
        "first": f"axis=L{found.focus}.{abs(found.layers[found.focus].arrow_on_axes).argmax()}",
    }
