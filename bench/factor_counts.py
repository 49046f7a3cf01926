"""How often each rule finds the number of factors, in simulated surveys, beside psych.

The default was chosen on seeds 0 and 2, and is reported on seed 1. psych needs Rscript on the PATH.
"""

import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import varilens as vl
from bench import common
from bench.criteria import has_r
from varilens.core.arrays import Matrix

DESIGN: dict[str, list[Any]] = {
    "factors": [1, 2, 3, 5],
    "items a factor": [4, 6, 8],
    "respondents": [150, 400, 1500],
    "loadings": [0.5, 0.7],
    "correlation": [0, 0.3, 0.6],
    "answers": ["even", "mildly skewed", "skewed", "right or wrong"],
    "minor factors": [False, True],
}
_SHIFTS = {"even": 0, "mildly skewed": 0.6, "skewed": 1.2, "right or wrong": 0.9}
_IN_R = """
suppressMessages(library(psych)); set.seed(0)
for (file in commandArgs(trailingOnly = TRUE)) {
  x <- read.csv(file)
  count <- function(...) {
    capture.output(found <- try(fa.parallel(x, fa = "fa", plot = FALSE, ...)$nfact, TRUE))
    if (is.numeric(found) && !is.na(found)) found else -1
  }
  cat(count(%s), "")
}
"""


def survey(design: dict[str, Any], rng: np.random.Generator) -> Matrix:
    """Every other item of a factor is easy, and the rest hard. Minor factors hold a tenth."""
    factors, rows = design["factors"], design["respondents"]
    items = factors * design["items a factor"]
    sizes = design["loadings"] + rng.uniform(-0.1, 0.1, items)
    pattern = np.eye(factors).repeat(design["items a factor"], axis=0) * sizes[:, None]
    minor = rng.normal(size=(items, 30))
    minor *= np.sqrt(0.1 * design["minor factors"] / (minor**2).sum(axis=1, keepdims=True))
    phi = design["correlation"] + (1 - design["correlation"]) * np.eye(factors)
    correlations = pattern @ phi @ pattern.T + minor @ minor.T
    np.fill_diagonal(correlations, 1)
    latent = rng.multivariate_normal(np.zeros(items), correlations, rows)
    latent += _SHIFTS[design["answers"]] * (-1) ** np.arange(items)
    cuts = [0] if design["answers"] == "right or wrong" else [-1.3, -0.45, 0.45, 1.3]
    return 1 + np.digitize(latent, cuts)


def ours(answers: Matrix) -> dict[str, Any]:
    try:
        found = vl.study_factors(answers, starts=1)
    except vl.InputError:
        return {}
    assert found.counts
    return vars(found.counts) | {"chosen": len(found.scales)}


def in_psych(surveys: list[Matrix], options: str) -> list[int]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{n}.csv") for n in range(len(surveys))]
        for file, answers in zip(files, surveys, strict=True):
            pd.DataFrame(answers).to_csv(file, index=False)
        command = ["Rscript", "-e", _IN_R % options, *map(str, files)]
        return list(map(int, subprocess.check_output(command, stderr=subprocess.DEVNULL).split()))


def hit_rates(counts: Any, designs: Any) -> Iterator[list[Any]]:
    hits = 100 * counts.eq(designs.factors, axis=0)
    yield [f"all {len(hits)}", *hits.mean()]
    for name in DESIGN:
        for level, some in hits.groupby(designs[name]):
            yield [f"{name}: {level}", *some.mean()]


def main() -> None:
    options = {"--seed": {"type": int, "default": 1}, "--surveys": {"type": int, "default": 400}}
    arguments = common.command_line(__doc__, ["ours", "psych", "polychoric"], options)
    warnings.simplefilter("ignore", vl.VarilensWarning)
    rng = np.random.default_rng(arguments.seed)
    designs = pd.DataFrame({name: rng.choice(x, arguments.surveys) for name, x in DESIGN.items()})
    surveys = [survey(design, rng) for design in designs.to_dict("records")]
    counts = pd.DataFrame(map(ours, surveys))
    for job, given in (("psych", ""), ("polychoric", 'cor = "poly"')):
        if job in arguments.jobs and has_r():
            counts[f"fa.parallel({given})"] = in_psych(surveys, given)
    common.print_table(["surveys", *counts], hit_rates(counts, designs))


if __name__ == "__main__":
    main()
