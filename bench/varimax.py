"""Varimax: whole token tables against the paper's method, and smaller sizes against libraries."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import varilens as vl
from bench import common
from bench.reference import rotation as reference
from varilens.core.arrays import Matrix


def full_tables() -> Iterator[list[Any]]:
    for name in common.MODELS:
        table = common.unit_table(name)
        baseline = partial(reference.varimax_by_svd, reference.unit_rows(table))
        goal, slow = common.long_baseline(f"{name}-varimax", 600, baseline)
        seconds, fit = common.timed(partial(vl.rotate, table))
        index = -4 / len(table)  # from the criterion to the sum of variances of squared loadings
        reached = common.time_to_reach(goal, fit, "varimax")
        yield [
            name,
            f"{goal * index:.6f}",
            slow,
            f"{fit.criterion * index:.6f}",
            seconds,
            slow / seconds,
            reached,
            slow / reached,
        ]


def peers() -> dict[str, Any]:
    from factor_analyzer import Rotator
    from sklearn.decomposition._factor_analysis import _ortho_rotation
    from statsmodels.multivariate.factor_rotation import rotate_factors

    return {
        "scikit-learn": lambda matrix: _ortho_rotation(matrix).T,
        "statsmodels": lambda matrix: rotate_factors(matrix, "varimax")[0],
        "factor_analyzer": lambda matrix: Rotator("varimax", normalize=False)._varimax(matrix)[0],
    }


def against_libraries() -> Iterator[list[Any]]:
    table = common.unit_table("gpt2")
    matrices: list[Matrix] = [
        np.loadtxt(common.SHARED / "rotation-cases/inputs/harman24_ml4.csv", delimiter=","),
        vl.extract(table[:42_000], "q", 60).loadings,
        vl.extract(table[:10_000], "q", 300).loadings,
    ]
    for matrix in map(reference.unit_rows, matrices):
        repeats = 200 if len(matrix) < 100 else 1
        seconds, fit = common.timed(partial(vl.rotate, matrix), max(repeats, 3))
        for name, peer in peers().items():
            if name == "statsmodels" and len(matrix) > 20_000:
                continue  # it forms a rows × rows matrix, of 14 GB here
            if name == "statsmodels" and len(matrix) > 100 and "--slow" not in sys.argv:
                continue  # and multiplies by it at every step
            slow, pattern = common.timed(partial(peer, matrix), repeats)
            goal = reference.varimax(np.asarray(pattern))[0]
            reached = common.time_to_reach(
                goal + 1e-12 * abs(goal), fit, "varimax", max(repeats, 3)
            )
            size = "{:,} × {}".format(*matrix.shape)
            yield [
                size,
                name,
                f"{goal:.7g}",
                slow,
                f"{fit.criterion:.7g}",
                seconds,
                reached,
                slow / reached,
            ]


if __name__ == "__main__":
    common.announce()
    if "--full-only" not in sys.argv:
        heads = [
            "Size",
            "Peer",
            "Its criterion",
            "Its time (s)",
            "Ours",
            "Default run (s)",
            "To its criterion (s)",
            "Ratio",
        ]
        common.print_table(heads, against_libraries())
    if "--peers-only" not in sys.argv:
        heads = [
            "Table",
            "Baseline's index",
            "Its time (s, extrapolated)",
            "Ours",
            "Default run (s)",
            "Ratio",
            "To its index (s)",
            "Ratio",
        ]
        common.print_table(heads, full_tables())
