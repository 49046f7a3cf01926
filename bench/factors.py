"""A whole factor analysis of 100,000 answers to 300 items, with 20 factors, by default calls.

Each call starts from a CSV file, and ends with a rotated pattern and scores. Quality is the least
congruence of a factor with the planted one. psych needs Rscript on the PATH.
"""

import subprocess
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import varilens as vl
from bench import common
from bench.criteria import has_r
from varilens.core.arrays import Matrix

RESPONDENTS, ITEMS, FACTORS = 100_000, 300, 20
JOBS = ["psych", "factor_analyzer", "memory"]
_IN_R = """
file <- commandArgs(trailingOnly = TRUE)
suppressMessages({{library(psych); library(GPArotation)}})
cat(system.time(fit <- fa(read.csv(file), {factors}))[["elapsed"]], t(fit$loadings))
"""


def survey(rows: int, missing: float = 0) -> tuple[Matrix, Matrix]:
    """Answers from 1 to 5, and the pattern behind them. The factors correlate by 0.2."""
    rng = np.random.default_rng(0)
    pattern = np.zeros((ITEMS, FACTORS))
    pattern[np.arange(ITEMS), np.arange(ITEMS) % FACTORS] = rng.uniform(0.4, 0.8, ITEMS)
    factors = rng.multivariate_normal(np.zeros(FACTORS), 0.2 + 0.8 * np.eye(FACTORS), rows)
    noise = np.sqrt(1 - (pattern**2).sum(axis=1)) * rng.standard_normal((rows, ITEMS))
    answers = 1.0 + np.digitize(factors @ pattern.T + noise, [-1.2, -0.4, 0.4, 1.2])
    return np.where(rng.random(answers.shape) < missing, np.nan, answers), pattern


def in_psych(file: Path) -> tuple[float, Matrix]:
    printed = subprocess.check_output(["Rscript", "-e", _IN_R.format(factors=FACTORS), file])
    seconds, *loadings = map(float, printed.split())
    return seconds, np.reshape(loadings, (ITEMS, FACTORS))


def in_factor_analyzer(file: Path) -> tuple[float, Matrix]:
    from factor_analyzer import FactorAnalyzer, factor_analyzer
    from sklearn.utils import check_array

    # It passes a keyword that scikit-learn has since renamed.
    factor_analyzer.check_array = lambda array, force_all_finite, **options: check_array(
        array, ensure_all_finite=force_all_finite, **options
    )
    analyzer = FactorAnalyzer(FACTORS)
    return common.timed(lambda: analyzer.fit_transform(pd.read_csv(file)))[0], analyzer.loadings_


def comparisons(names: list[str]) -> Iterator[list[Any]]:
    for name in names:
        in_r = name == "psych"
        if name == "memory" or not (has_r() if in_r else common.has_peer(name, name)):
            continue
        answers, planted = survey(RESPONDENTS)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "answers.csv")
            pd.DataFrame(answers.astype(int)).add_prefix("q").to_csv(file, index=False)
            seconds, ours = common.timed(partial(vl.study_factors, file, FACTORS), 3)
            slow, theirs = (in_psych if in_r else in_factor_analyzer)(file)
        their_quality, our_quality = (
            f"{vl.match_columns(planted, found).congruence.min():.5f}"
            for found in (theirs, ours.rotation.pattern)
        )
        yield [name, their_quality, slow, our_quality, seconds, slow / seconds]


def memory() -> Iterator[list[Any]]:
    for rows in (RESPONDENTS // 4, RESPONDENTS, 4 * RESPONDENTS):
        answers = survey(rows, 0.02)[0]
        tracemalloc.start()
        seconds = common.timed(partial(vl.study_factors, answers, FACTORS))[0]
        yield [rows, seconds, answers.nbytes / 1e9, tracemalloc.get_traced_memory()[1] / 1e9]
        tracemalloc.stop()


if __name__ == "__main__":
    chosen = common.command_line(__doc__, JOBS).jobs
    common.announce()
    columns = ["Peer", "Its congruence", "Its time (s)", "Ours", "Our time (s)", "Ratio"]
    common.print_table(columns, comparisons(chosen))
    if "memory" in chosen:
        columns = ["Respondents, 2% missing", "Seconds", "Answers (GB)", "Peak beyond them (GB)"]
        common.print_table(columns, memory())
