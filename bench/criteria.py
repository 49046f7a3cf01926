"""Bi-quartimin, oblimin and geomin, against gradient projection in NumPy and in R's GPArotation.

Rscript must be on the PATH, with the package GPArotation.
"""

import itertools
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import varilens as vl
from bench import common
from bench.reference import rotation as reference
from varilens.core.arrays import Matrix, Vector

CRITERIA = {"biquartimin": (reference.biquartimin, False), "oblimin": (reference.oblimin, True)}
_SETTLED = 1e-5  # a peer's clock stops once it is this near its final criterion


def in_r(matrix: Matrix, method: str) -> tuple[float, Vector]:
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        np.savetxt(file.name, matrix, delimiter=",")
        script = Path(__file__).with_name("gparotation.R")
        numbers = np.array(
            subprocess.check_output(["Rscript", script, file.name, method]).split(), float
        )
    return numbers[0], numbers[1:]


def in_numpy(matrix: Matrix, method: str) -> tuple[float, Vector]:
    steps = itertools.islice(reference.gradient_projection(matrix, *CRITERIA[method]), 1000)
    unsettled = itertools.takewhile(lambda step: step.gradient_norm > 1e-3, steps)
    return common.timed(lambda: np.array([step.value for step in unsettled]))


def thirty_factors() -> Iterator[list[Any]]:
    matrix = vl.extract(common.unit_table("gpt2"), "q", 30).loadings
    for method in CRITERIA:
        seconds, fit = common.timed(partial(vl.rotate, matrix, method), 5)
        for name, peer in (("NumPy", in_numpy), ("GPArotation", in_r)):
            slow, history = peer(matrix, method)
            step = int(np.argmax(history <= history.min() * (1 + _SETTLED)))
            slow *= (step + 1) / len(history)
            reached = common.time_to_reach(history[step], fit, method, 5)
            yield [
                method,
                name,
                f"{history[step]:.7g}",
                slow,
                f"{fit.criterion:.7g}",
                seconds,
                reached,
                slow / reached,
            ]


def many_starts() -> Iterator[list[Any]]:
    matrix = np.loadtxt(common.SHARED / "rotation-cases/inputs/harman24_ml4.csv", delimiter=",")
    slow, history = in_r(matrix, "geomin")
    seconds, fit = common.timed(lambda: vl.rotate(matrix, "geomin", starts=100), 10)
    yield [
        "geomin, 100 starts",
        "GPArotation",
        f"{history[-1]:.7g}",
        slow,
        f"{fit.criterion:.7g}",
        seconds,
        None,
        slow / seconds,
    ]


def full_table() -> Iterator[list[Any]]:
    table = common.unit_table("gpt2")
    for method, arguments in CRITERIA.items():
        baseline = partial(reference.gradient_projection, reference.unit_rows(table), *arguments)
        goal, slow = common.long_baseline(f"gpt2-{method}", 300, baseline)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", vl.VarilensWarning)
            for steps in (5, 10, 15, 20, 30, 60, None):  # the default run, cut off ever later
                seconds, fit = common.timed(partial(vl.rotate, table, method, max_iter=steps))
                if (reached := fit.criterion) <= goal:
                    break
        yield [method, f"{goal:.7g}", slow, f"{reached:.7g}", seconds, slow / seconds]


if __name__ == "__main__":
    common.announce()
    if "--full-only" not in sys.argv:
        heads = [
            "Method",
            "Peer",
            "Its criterion",
            "Its time (s)",
            "Ours",
            "Default run (s)",
            "To its criterion (s)",
            "Ratio",
        ]
        common.print_table(heads, itertools.chain(many_starts(), thirty_factors()))
    if "--peers-only" not in sys.argv:
        heads = [
            "Full table",
            "NumPy's 300 steps",
            "Their time (s, extrapolated)",
            "Ours",
            "To that criterion (s)",
            "Ratio",
        ]
        common.print_table(heads, full_table())
