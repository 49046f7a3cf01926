"""`study_factors`, and its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from numpy.typing import ArrayLike

from varilens.core.checks import one_of, real_number, whole_number
from varilens.core.errors import InputError
from varilens.core.notes import collecting_notes
from varilens.core.paths import PathLike
from varilens.core.threads import using_threads
from varilens.readers.answers import MAX_ITEMS, Choices, read_answers, read_correlations
from varilens.report.parts import Names, Report
from varilens.rotation.common_factors import ExtractionMethod
from varilens.rotation.methods import Method
from varilens.rotation.normalization import Normalization
from varilens.studies.common.provenance import provenance
from varilens.studies.common.remembering import remembering_inputs
from varilens.studies.common.search import Start, search_of
from varilens.studies.common.study import Study
from varilens.studies.factor.analysis import MissingRule, Settings, analyse_factors
from varilens.studies.factor.correlations import CorrelationKind
from varilens.studies.factor.findings import FactorFindings
from varilens.studies.factor.report import report


@dataclass(frozen=True, eq=False, repr=False)
class FactorStudy(Study, FactorFindings):
    """What `study_factors` returns."""

    _kind = "factor"

    def _report(self, names: Names) -> Report:
        return report(self, self.provenance["source"], self.provenance["cutoff"])


@remembering_inputs
@collecting_notes()
def study_factors(
    data: PathLike | ArrayLike,
    factors: int | None = None,
    extraction: ExtractionMethod = "ml",
    method: Method = "oblimin",
    observations: int | None = None,
    *,
    columns: Sequence[str | int] | None = None,
    exclude: Sequence[str | int] | None = None,
    missing: MissingRule = "pairwise",
    missing_codes: Sequence[float | str] | None = None,
    correlation: CorrelationKind = "pearson",
    header: bool | None = None,
    sheet: str | None = None,
    bootstrap: int = 0,
    cutoff: float = 0.3,
    oblique: bool | None = None,
    normalize: Normalization | None = None,
    starts: int | None = None,
    seed: int = 0,
    tol: float | None = None,
    max_iter: int | None = None,
    start: Start = None,
    threads: int | None = None,
    progress: bool = False,
) -> FactorStudy:
    """Exploratory factor analysis, from raw answers or from their correlations.

    Args:
        data: Respondents × items: a CSV, Excel, SPSS or Stata file, a DataFrame or an array.
        factors: How many to extract. By default, parallel analysis decides.
        extraction: "ml" (maximum likelihood), "minres", "principal_axis" or "components".
        method: The rotation, as for `rotate`; likewise `oblique`, `normalize`, `starts`, `tol`,
            `max_iter`, `threads` and `progress`.
        observations: The sample size. If it is given, `data` is a correlation or covariance matrix.
        columns: The items, by name or by place counting from 1; "A1:O5" is a run of columns. By
            default all but identifiers, text and constants.
        exclude: Columns to leave out, given in the same way.
        missing: "pairwise" correlates each pair of items over those who answered both, and
            "complete" uses only the respondents who answered everything.
        missing_codes: Values that stand for no answer, such as -99 or "refused".
        correlation: "pearson", or "polychoric" for ordinal items.
        header: Whether a file's first row names the columns, if that is not plain.
        sheet: The name of a workbook's sheet, if it has several.
        bootstrap: How many resamples to fit for 95% intervals, such as 1000.
        cutoff: An item belongs to a factor's scale from a loading of this size.
        seed: Decides the parallel analysis, the starts and the bootstrap.
        start: As for `study_matrix`.

    Returns:
        The solution with its tests, reliabilities and scores. Saving it writes the report, and the
        table for Word and LaTeX.

    Example:
        >>> fa = vl.study_factors("answers.csv")
        >>> fa.rotation.pattern.shape, fa.scores.shape
        ((12, 3), (400, 3))
    """
    settings = Settings(
        factors=None if factors is None else whole_number(factors, "factors", 1, MAX_ITEMS),
        extraction=one_of(extraction, "extraction", get_args(ExtractionMethod)),
        observations=None
        if observations is None
        else whole_number(observations, "observations", 3, 10**12),
        missing=one_of(missing, "missing", get_args(MissingRule)),
        correlation=one_of(correlation, "correlation", get_args(CorrelationKind)),
        bootstrap=whole_number(bootstrap, "bootstrap", 20 if bootstrap else 0, 100_000),
        cutoff=real_number(cutoff, "cutoff", 0),
    )
    if observations and (missing, correlation) != ("pairwise", "pearson"):
        raise InputError("missing and correlation are for raw answers, not for a matrix")
    search = search_of(method, oblique, normalize, starts, seed, tol, max_iter, start, progress)
    choices = Choices(columns, exclude, missing_codes, header, sheet)
    answers = (read_correlations if observations else read_answers)(data, choices)
    with using_threads(threads):
        findings = analyse_factors(answers, settings, search)
    options = vars(settings) | {"exclude": exclude, "missing_codes": missing_codes}
    options |= search.recorded(start) | {"keep_ones": None}
    return FactorStudy(provenance=provenance(answers.source, None, **options), **vars(findings))
