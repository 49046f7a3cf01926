"""From answers, or their correlations, to a rotated and tested solution."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from varilens.core.arrays import Indices, Matrix, Vector
from varilens.core.errors import InputError, warn
from varilens.core.notes import note
from varilens.core.progress import progress_bar
from varilens.core.threads import serial_blas
from varilens.readers.answers import Answers
from varilens.rotation.common_factors import (
    ExtractionMethod,
    common_factors,
    is_positive_definite,
    most_factors,
)
from varilens.rotation.diagnostics import trouble
from varilens.rotation.labels import labelled
from varilens.studies.common.search import Search
from varilens.studies.factor import cautions, statistics
from varilens.studies.factor.bootstrap import bootstrap
from varilens.studies.factor.correlations import (
    CorrelationKind,
    Sample,
    as_correlations,
    correlate,
    random_products,
    typical_count,
)
from varilens.studies.factor.findings import FactorFindings, above_chance
from varilens.studies.factor.scores import factor_scores

MissingRule = Literal["pairwise", "complete"]


@dataclass(frozen=True)
class Settings:
    """As `study_factors` describes them."""

    factors: int | None
    extraction: ExtractionMethod
    observations: int | None
    missing: MissingRule
    correlation: CorrelationKind
    bootstrap: int
    cutoff: float


@dataclass(frozen=True, eq=False)
class _Data:
    """The correlations and their sample, from raw answers or from a given matrix."""

    sample: Sample
    observations: int
    resample: Callable[[np.random.Generator], Matrix]  # the correlations of a bootstrap sample
    spreads: Vector | None  # if the correlations and these give the answers' covariances
    missing: Indices | None = None
    used: Indices | None = None  # whether each row of the answers was used


def analyse_factors(answers: Answers, settings: Settings, search: Search) -> FactorFindings:
    items, method = answers.items, settings.extraction
    warned: list[str] = []

    def caution(*lines: str) -> None:
        for line in lines:
            warn(line)
            warned.append(line)

    caution(*answers.cautions)
    data = (
        _of_matrix(answers.values, settings.observations)
        if settings.observations
        else _of_answers(answers, settings)
    )
    correlations, observations = data.sample.correlations, data.observations
    kind = "given" if settings.observations else settings.correlation
    with serial_blas():
        eigenvalues = np.linalg.eigvalsh(correlations)[::-1].copy()
        adequacy = None
        if is_positive_definite(eigenvalues):
            adequacy = statistics.adequacy(correlations, eigenvalues, observations)
        else:
            problem = cautions.not_positive_definite(correlations, items, observations, kind)
            if method == "ml":
                raise InputError(
                    f"{problem}. Maximum likelihood needs one that is; minres does not"
                )
            caution(f"{problem}. There are no tests of it")
        caution(*cautions.of_sample(adequacy, observations, typical_count(data.sample.pairs)))

        factors, chance = settings.factors, None
        if factors is None:
            precision = data.sample.precision
            chance = statistics.chance_eigenvalues(precision, search.seed, search.progress)
            factors = _suggested(eigenvalues, chance, method)
        _check_size(len(items), factors, method)
        with progress_bar("extraction", 100, search.progress) as bar:
            found = common_factors(
                correlations, factors, method, each_step=lambda: bar.update((100 - bar.n) / 20)
            )
        _refuse_empty_factors(found.loadings)
        fit = None
        if method != "components":
            caution(*cautions.of_extraction(found, items))
            fit = statistics.fit_of(correlations, eigenvalues, found, observations)

        names = tuple(f"F{n + 1}" for n in range(factors))
        rotation = search.run(labelled(found.loadings, items, names))
        warned += filter(None, [trouble(rotation)])
        scales = statistics.scales(rotation.pattern, correlations, data.spreads, settings.cutoff)

        intervals = None
        if settings.bootstrap:

            def refit(rng: np.random.Generator) -> Matrix:
                drawn = data.resample(rng)
                if method == "ml" and not is_positive_definite(np.linalg.eigvalsh(drawn)):
                    raise InputError("the correlation matrix is not positive definite")
                loadings = common_factors(drawn, factors, method, found.uniquenesses).loadings
                _refuse_empty_factors(loadings)
                return loadings

            intervals = bootstrap(refit, rotation, search, settings.bootstrap)
            caution(*cautions.of_intervals(intervals, rotation.column_names or names))

    scores = None
    if data.used is not None:
        invertible = adequacy is not None
        scores = factor_scores(
            answers.values, data.sample, rotation, found.uniquenesses, invertible
        )
        scores[~data.used] = np.nan
    return FactorFindings(
        rotation=rotation,
        uniquenesses=found.uniquenesses,
        extraction=method,
        correlation=kind,
        correlations=correlations,
        observations=observations,
        missing=data.missing,
        eigenvalues=eigenvalues,
        chance_eigenvalues=chance,
        adequacy=adequacy,
        fit=fit,
        scales=scales,
        scores=scores,
        respondents=answers.respondents,
        intervals=intervals,
        cautions=tuple(warned),
    )


def _of_answers(answers: Answers, settings: Settings) -> _Data:
    values, items = answers.values, answers.items
    absent = np.isnan(values)
    missing, lacking = absent.sum(axis=0), absent.sum(axis=1)
    used = lacking == 0 if settings.missing == "complete" else lacking < len(items)
    count = int(used.sum())
    if count < 3:
        raise InputError(f"only {count} rows have every answer; use --missing pairwise")
    if missing.any():
        how = (
            f"the {count:,} complete rows were used"
            if settings.missing == "complete"
            else f"each pair of items uses the rows that have both, of {count:,} with any answer"
        )
        note(
            f"{missing.sum():,} missing answers ({absent.mean():.1%}), in "
            f"{np.count_nonzero(lacking):,} rows; {how}"
        )
    rows = values if used.all() else values[used]
    sample = correlate(rows, items, settings.correlation)

    def resample(rng: np.random.Generator) -> Matrix:
        drawn = rows[rng.integers(count, size=count)]
        return correlate(drawn, items, settings.correlation).correlations

    spreads = sample.spreads if settings.correlation == "pearson" else None
    return _Data(sample, count, resample, spreads, missing, used)


def _of_matrix(matrix: Matrix, observations: int) -> _Data:
    correlations, spreads = as_correlations(matrix), np.sqrt(matrix.diagonal())
    counts = np.full(matrix.shape, float(observations))

    def resample(rng: np.random.Generator) -> Matrix:
        """A matrix has no respondents to resample, so draw normal ones."""
        values, vectors = np.linalg.eigh(correlations)
        root = vectors * np.sqrt(np.maximum(values, 0))
        return as_correlations(root @ random_products(rng, len(root), observations) @ root.T)

    sample = Sample(correlations, counts, counts, np.zeros(len(matrix)), spreads)
    return _Data(sample, observations, resample, None if np.allclose(spreads, 1) else spreads)


def _suggested(eigenvalues: Vector, chance: Vector, extraction: ExtractionMethod) -> int:
    factors = above_chance(eigenvalues, chance)
    if factors == 0:
        raise InputError(
            f"parallel analysis finds no factor: the first eigenvalue is {eigenvalues[0]:.2f}, and "
            f"independent items reach {chance[0]:.2f}; to extract some anyway, give --factors"
        )
    return factors if extraction == "components" else min(factors, most_factors(len(eigenvalues)))


def _check_size(items: int, factors: int, method: ExtractionMethod) -> None:
    most = items if method == "components" else most_factors(items)
    if factors > most:
        raise InputError(
            f"{factors} factors are too many for {items} items: the model would have more "
            f"parameters than there are correlations; ask for at most {most}"
        )


def _refuse_empty_factors(loadings: Matrix) -> None:
    factors = loadings.shape[1]
    filled = int((np.square(loadings).sum(axis=0) > 1e-7).sum())
    if filled < factors:
        raise InputError(
            f"{factors} factors are too many: {filled} reproduce all that the items have in "
            "common, and the rest would be empty; ask for fewer"
        )
