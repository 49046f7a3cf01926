"""The report on a factor analysis."""

from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from varilens.core.display import some, visible
from varilens.readers.cells import SURVEYS_EXTRA
from varilens.report.parts import Report, Section, Table
from varilens.rotation.diagnostics import has_general_factor
from varilens.rotation.findings import search_summary
from varilens.rotation.normalization import in_words
from varilens.rotation.result import factor_names
from varilens.studies.factor import figures
from varilens.studies.factor.exports import (
    csv_tables,
    decimal,
    item_names,
    item_order,
    published_table,
)
from varilens.studies.factor.findings import FactorFindings, Fit, above_chance

_EXTRACTIONS = {
    "ml": "maximum likelihood",
    "minres": "minimum residuals",
    "principal_axis": "iterated principal axes",
    "components": "principal components",
}
_CORRELATIONS = {"pearson": "Pearson", "polychoric": "polychoric", "given": "the given"}
_PRINTED_ITEMS, _PRINTED_FACTORS = 100, 12
_NEAR_CHANCE = 0.05  # an eigenvalue's relative distance from chance


def report(found: FactorFindings, source: str, cutoff: float) -> Report:
    rotation, items, order = found.rotation, item_names(found), item_order(found)
    count = len(found.scales)
    kind = "component" if found.extraction == "components" else "factor"
    findings = [
        f"{count} {kind}{'s account' if count > 1 else ' accounts'} for "
        f"{rotation.variance.sum() / len(items):.0%} of the variance of {len(items):,} items.",
        *(f"Caution: {line}." for line in found.cautions),
        _method(found),
        *_number_of_factors(found),
        *_tests(found),
        *_thin_factors(found),
    ]
    note = " ".join(
        [_method(found), f"Loadings of {decimal(cutoff)} or more in size are in bold."]
        + ["h² is the communality. α and ω are of the items that load most on each, keyed by sign."]
        + ([_fit(found.fit)] if found.fit else [])
    )
    printed = _pattern(found, cutoff, _PRINTED_ITEMS, _PRINTED_FACTORS)
    shown = [printed, _scales(found), *([_phi(found, _PRINTED_FACTORS)] * rotation.oblique)]
    lines = [findings[0], *findings[1 + len(found.cautions) :]]  # those were warned of already
    if len(items) > _PRINTED_ITEMS or count > _PRINTED_FACTORS:
        lines.append("The tables below are cut short; the report has them whole.")
    files = {"table.tex": lambda path: published_table(found, cutoff, note).write_latex(path)}
    if find_spec("docx"):
        files["table.docx"] = lambda path: published_table(found, cutoff, note).write_word(path)
    else:
        lines.append(f"The table for Word, table.docx, needs an extra: {SURVEYS_EXTRA}")
    sections = [
        Section(
            "How many factors",
            "An eigenvalue marks a factor if it stands above the rest, and above chance.",
            partial(figures.scree, found),
        ),
        Section(
            "The pattern",
            f"Items are sorted by their largest loading, and loadings under {cutoff:g} in size are "
            "left blank. h² is the communality. table.docx and table.tex have every loading, laid "
            "out for a paper." + " Brackets give 95% bootstrap intervals." * bool(found.intervals),
            partial(
                figures.heat_map,
                rotation.pattern[order],
                [items[n] for n in order],
                factor_names(rotation),
            ),
            _pattern(found, cutoff),
        ),
        Section(
            "The factors as scales",
            f"Each has the items that load most on it, by at least {cutoff:g}. Those marked (R) "
            "load negatively, and are reversed for α and ω. These are optimistic, since the same "
            "answers chose the items.",
            table=_scales(found),
        ),
    ]
    if rotation.oblique and count > 1:
        sections.append(Section("Correlations between factors (Φ)", table=_phi(found)))
    return Report(
        f"Factors of {source}",
        findings,
        _summary(found),
        "\n\n".join(["\n".join(map(visible, lines)), *(table.text() for table in shown)]),
        sections,
        csv_tables(found),
        files=files,
    )


def _method(found: FactorFindings) -> str:
    rotation = found.rotation
    rotated = (
        f"{'Oblique' if rotation.oblique else 'Orthogonal'} rotation by {rotation.method}, "
        f"{in_words(rotation.normalize)}."
    )
    return (
        f"N = {found.observations:,}. Extraction by {_EXTRACTIONS[found.extraction]}, from "
        f"{_CORRELATIONS[found.correlation]} correlations. "
        + (rotated if len(found.scales) > 1 else "One factor needs no rotation.")
    )


def _number_of_factors(found: FactorFindings) -> list[str]:
    values, chance = found.eigenvalues, found.chance_eigenvalues
    if chance is None:
        return []
    count = above_chance(values, chance)
    line = f"Parallel analysis suggests {count}"
    if count != len(found.scales):
        return [f"{line}, which is more than these items can identify."]
    close = [n for n in (count - 1, count) if n and abs(values[n] / chance[n] - 1) < _NEAR_CHANCE]
    if not close:
        return [f"{line}."]
    n = close[0]
    return [
        f"{line}, but narrowly: eigenvalue {n + 1} is {values[n]:.2f}, against {chance[n]:.2f} by "
        f"chance. Compare --factors {n if n < count else n + 1}."
    ]


def _thin_factors(found: FactorFindings) -> list[str]:
    names = factor_names(found.rotation)
    thin = [name for name, scale in zip(names, found.scales, strict=True) if len(scale.items) < 3]
    if not thin or has_general_factor(found.rotation):
        return []
    return [f"Fewer than three items load most on {some(thin)}, so fewer factors may do."]


def _tests(found: FactorFindings) -> list[str]:
    lines = []
    if test := found.adequacy:
        bartlett = _chi_square(test.chi_square, test.degrees_of_freedom, test.p_value)
        lines.append(f"KMO = {decimal(test.kmo)}. Bartlett's test: {bartlett}.")
    if found.fit:
        lines.append(_fit(found.fit))
    if lines and found.correlation == "polychoric":
        lines.append("These tests take the correlations for Pearson's, and so overstate χ².")
    if intervals := found.intervals:
        lines.append(
            f"Intervals are from {intervals.replicates:,} bootstrap samples"
            + f", after {intervals.failed:,} that could not be fitted" * bool(intervals.failed)
            + ", drawn from a normal distribution" * (found.correlation == "given")
            + f". The factors recur with a congruence of {decimal(intervals.congruence.min())} or "
            "more."
        )
    return lines


def _chi_square(value: float, freedom: int, p_value: float) -> str:
    p = "p < .001" if p_value < 0.001 else f"p = {decimal(p_value, 3)}"
    return f"χ²({freedom:,}) = {value:,.2f}, {p}"


def _fit(fit: Fit) -> str:
    residual = f"RMSR = {decimal(fit.rmsr, 3)}"
    if fit.p_value is None or fit.rmsea_interval is None or fit.bic is None:
        return f"The model has no degrees of freedom, so its fit cannot be tested; {residual}."
    low, high = (decimal(end, 3) for end in fit.rmsea_interval)
    return (
        f"Fit: {_chi_square(fit.chi_square, fit.degrees_of_freedom, fit.p_value)}; "
        f"RMSEA = {decimal(fit.rmsea, 3)}, 90% interval {low} to {high}; "
        f"TLI = {decimal(fit.tli, 3)}; BIC = {fit.bic:,.1f}; {residual}.".replace("-", "−")
    )


def _estimate(value: float, ends: Any) -> str:
    interval = "" if ends is None else " [{}, {}]".format(*map(decimal, ends))
    return decimal(value) + interval


def _pattern(
    found: FactorFindings, cutoff: float, items: int | None = None, factors: int | None = None
) -> Table:
    rotation, names, intervals = found.rotation, item_names(found), found.intervals
    rows = [
        [
            names[i],
            *(
                _estimate(value, intervals and intervals.pattern[:, i, j]) * (abs(value) >= cutoff)
                for j, value in enumerate(rotation.pattern[i, :factors].tolist())
            ),
            decimal(rotation.communalities[i]),
        ]
        for i in item_order(found)[:items]
    ]
    return Table(["Item", *factor_names(rotation)[:factors], "h²"], rows)


def _phi(found: FactorFindings, factors: int | None = None) -> Table:
    names = factor_names(found.rotation)[:factors]
    phi, intervals = found.rotation.phi, found.intervals
    rows = [
        [name]
        + [_estimate(phi[i, j], intervals and intervals.phi[:, i, j]) for j in range(i)]
        + [""] * (len(names) - 1 - i)
        for i, name in enumerate(names)
    ]
    return Table(["Φ", *names[:-1]], rows[1:])


def _scales(found: FactorFindings) -> Table:
    items, shares = item_names(found), found.rotation.variance / len(found.uniquenesses)
    rows = [
        [
            name,
            f"{share:.1%}",
            *map(decimal, (scale.alpha, scale.standard_alpha, scale.omega)),
            some([items[n] + " (R)" * (n in scale.reversed_items) for n in scale.items], 12),
        ]
        for name, share, scale in zip(
            factor_names(found.rotation), shares, found.scales, strict=True
        )
    ]
    return Table(["Factor", "Variance", "α", "Standardised α", "ω", "Items"], rows)


def _summary(found: FactorFindings) -> dict[str, Any]:
    rotation, chance = found.rotation, found.chance_eigenvalues
    return {
        "items": item_names(found),
        "factors": len(found.scales),
        "observations": found.observations,
        "missing": None if found.missing is None else np.sum(found.missing),
        "extraction": found.extraction,
        "correlation": found.correlation,
        "suggested_factors": None if chance is None else above_chance(found.eigenvalues, chance),
        "rotation": search_summary(rotation),
        "pattern": rotation.pattern,
        "phi": rotation.phi,
        "uniquenesses": found.uniquenesses,
        "variance": rotation.variance,
        "adequacy": found.adequacy,
        "fit": found.fit,
        "scales": found.scales,
        "cautions": found.cautions,
    }
