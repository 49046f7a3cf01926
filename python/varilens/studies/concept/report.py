"""The report on a concept."""

from functools import partial
from typing import Any

from varilens.axes.axes import with_names
from varilens.core.display import token_label
from varilens.report.contexts import context_tables
from varilens.report.parts import Bar, Link, Names, Report, Section, Table, listed
from varilens.store.codec import fields_of
from varilens.studies.concept import figures
from varilens.studies.concept.exports import explorer_data, gains_table, layers_table
from varilens.studies.concept.findings import ConceptFindings, Overlap, Separation

_PROFILED_AXES = 12
_OF_THE_DATA = ("name", "corpus", "corpus_rows", "matched_rows", "matched", "examples", "repeats")
_OF_THE_TESTS = ("within_pairs", "focus", "chance")


def report(found: ConceptFindings, names: Names, source: str) -> Report:
    findings = _findings(found)
    all_axes: dict[Any, Any] = {layer: reading.axes for layer, reading in found.layers.items()}
    return Report(
        f"{' versus '.join(found.concept.contrast)}, in {source}",
        findings,
        _summary(found),
        "\n".join([*findings, "", _verdict_table(found).text()]),
        _sections(found, names),
        {"layers": layers_table(found), "gains": gains_table(found)}
        | context_tables(all_axes | {"subspace": found.subspace.axes}, names),
        partial(explorer_data, found, names),
        explorer_after=2,
    )


def _summary(found: ConceptFindings) -> dict[str, Any]:
    return {
        **{key: getattr(found, key) for key in _OF_THE_DATA + _OF_THE_TESTS},
        **fields_of(found.verdicts),
        "contrast": found.concept.contrast,
        "held_out_in_subspace": found.subspace.held_out,
    }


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
    repeats = f" (without {found.repeats} repeats)" if found.repeats else ""
    return [
        f"{advice}: {verdicts.reason.removesuffix('.')}.",
        f"Decodable at layers: {listed(verdicts.decodable)}. With the layer chosen inside each "
        f"training fold, held-out d is {_d(verdicts.nested)} and AUC {_auc(verdicts.nested)}.",
        f"Prominent at layers: {listed(verdicts.prominent)}. {reference}",
        f"From {found.examples:,} examples{repeats}, "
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
    profile = reading.profile
    labels = with_names(reading.axes.labels, reading.axes.fingerprint, names)
    aligned = (-abs(reading.arrow_on_axes)).argsort()[:_PROFILED_AXES].tolist()
    rows = [
        [
            Link(f"{j}: {labels[j]}", f"axis=L{found.focus}.{j}"),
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
            "where the arrow is longer than shuffled labels give and separates held-out examples, "
            "and prominent where more of it lies in the reference set's leading directions. The "
            "grey bands are for each layer alone; the p-values allow for all the layers tried.",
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
            f"separation: axis S{best} is the one nearest the arrow. Each fold fits, chooses and "
            "signs its axes without its held-out rows.",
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
        "pattern score holds the other concepts fixed. Each d is for held-out examples.",
        table=Table(
            ["Examples of", "Axis of", "Correlation of arrows", "d, structure", "d, pattern"],
            [
                [a, b, *(f"{table[i, j]:z.2f}" for table in tables)]
                for i, a in names
                for j, b in names
            ],
        ),
    )
