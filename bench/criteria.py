"""Bi-quartimin, oblimin and geomin, against gradient projection in NumPy and in R's GPArotation.

Every ratio is of whole calls with default stopping rules, and a lower criterion is better. NumPy
stops at a gradient of 1e-3 or after 1,000 steps on 30 factors, and takes 300 steps on the full
table. R's rows need Rscript on the PATH, with the package GPArotation.
"""

import itertools
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import varilens as vl
from bench import common, matrices
from bench.reference import rotation as reference
from varilens.core.arrays import Matrix

CRITERIA = {"biquartimin": (reference.biquartimin, False), "oblimin": (reference.oblimin, True)}
IN_R = {
    "biquartimin": "bifactorT(A)",
    "oblimin": "oblimin(A)",
    "geomin": "geominQ(A, delta = 0.01, randomStarts = 100)",
}
JOBS = ["geomin", *(f"{method}-30" for method in CRITERIA), *CRITERIA]


def has_r() -> bool:
    check = ["Rscript", "-e", "stopifnot('randomStarts' %in% names(formals(GPArotation::geominQ)))"]
    if shutil.which("Rscript") and not subprocess.run(check, capture_output=True).returncode:
        return True
    common.skip(
        "R's rows", "they need Rscript on the PATH, and a GPArotation that has randomStarts"
    )
    return False


def in_r(matrix: Matrix, call: str) -> tuple[float, float, Matrix]:
    """Seconds, the criterion and the loadings, for R's `call` of the matrix A."""
    with tempfile.TemporaryDirectory() as folder:
        given, rotated = Path(folder, "given.csv"), Path(folder, "rotated.csv")
        np.savetxt(given, matrix, delimiter=",")
        script = Path(__file__).with_name("gparotation.R")
        seconds, value = subprocess.check_output(["Rscript", script, given, call, rotated]).split()
        return float(seconds), float(value), np.loadtxt(rotated, delimiter=",")


def in_numpy(matrix: Matrix, method: str) -> tuple[float, float]:
    """Seconds, and the criterion."""
    matrix = np.ascontiguousarray(matrix, dtype=float)

    def solve() -> float:
        for step in itertools.islice(
            reference.gradient_projection(matrix, *CRITERIA[method]), 1001
        ):
            if step.gradient_norm <= 1e-3:
                break
        return step.value

    return common.timed(solve)


def row(
    job: str, peer: str, slow: float, theirs: float, seconds: float, fit: vl.Rotation
) -> list[Any]:
    return [job, peer, f"{theirs:.7g}", slow, f"{fit.criterion:.7g}", seconds, slow / seconds]


def many_starts() -> list[Any]:
    matrix = matrices.harman()
    ours = common.timed(lambda: vl.rotate(matrix, "geomin", starts=100), 10)
    return row(
        "geomin, 24 × 4, 100 starts", "GPArotation", *in_r(matrix, IN_R["geomin"])[:2], *ours
    )


def thirty_factors(method: str, with_r: bool) -> Iterator[list[Any]]:
    matrix, job = vl.extract(common.unit_table("gpt2"), "q", 30).loadings, f"{method}, 30 factors"
    ours = common.timed(partial(vl.rotate, matrix, method), 5)
    yield row(job, "NumPy", *in_numpy(matrix, method), *ours)
    if with_r:
        yield row(job, "GPArotation", *in_r(matrix, IN_R[method])[:2], *ours)


def full_table(method: str) -> list[Any]:
    table = common.unit_table("gpt2")
    baseline = partial(reference.gradient_projection, reference.unit_rows(table), *CRITERIA[method])
    theirs, slow = common.long_baseline(f"gpt2-{method}", 300, baseline)
    ours = common.timed(partial(vl.rotate, table, method))
    return row(f"{method}, full table", "NumPy, time extrapolated", slow, theirs, *ours)


def results(names: list[str]) -> Iterator[list[Any]]:
    with_r = any(name not in CRITERIA for name in names) and has_r()
    for name in names:
        if name in CRITERIA:
            yield full_table(name)
        elif name != "geomin":
            yield from thirty_factors(name.removesuffix("-30"), with_r)
        elif with_r:
            yield many_starts()


if __name__ == "__main__":
    chosen = common.command_line(__doc__, JOBS).jobs
    common.announce()
    common.print_table(
        ["Job", "Peer", "Its criterion", "Its time (s)", "Ours", "Our time (s)", "Ratio"],
        results(chosen),
    )
