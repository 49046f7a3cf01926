"""The less common criteria at 10,000 × 30, against GPArotation's default calls.

The matrix is the principal axes of noisy clusters, on which R converges in few steps, or with
--gpt2 those of GPT-2's first tokens. Both solutions are scored by our formula; lower is better.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import varilens as vl
from bench import common, matrices
from bench.criteria import has_r, in_r
from varilens.core.arrays import Matrix, row_lengths
from varilens.native import kernels
from varilens.rotation.criteria import native_criterion
from varilens.rotation.methods import criterion_of
from varilens.rotation.normalization import normalizing_scale
from varilens.rotation.numpy_criteria import NumPyCriterion

ROWS, FACTORS = 10_000, 30
# R's gradient for a weighted target is right only for weights of 0 and 1.
_ZEROS = f"outer(0:{ROWS - 1} %% {FACTORS}, 0:{FACTORS - 1}, '!=') * 1"
_WEIGHTS = (np.arange(ROWS)[:, None] % FACTORS != np.arange(FACTORS)) * 1.0

JOBS: dict[str, tuple[str, dict[str, Any]]] = {  # R's call, and our arguments
    "infomaxT": ("infomaxT(A)", {"method": "infomax", "oblique": False}),
    "infomaxQ": ("infomaxQ(A)", {"method": "infomax"}),
    "entropy": ("entropy(A)", {"method": "entropy"}),
    "mccammon": ("mccammon(A)", {"method": "mccammon"}),
    "bentlerT": ("bentlerT(A)", {"method": "bentler", "oblique": False}),
    "bentlerQ": ("bentlerQ(A)", {"method": "bentler"}),
    "binormamin": ("binormamin(A)", {"method": "binormamin"}),
    "varimin": ("varimin(A)", {"method": "varimin"}),
    "tandemI": ("tandemI(A)", {"method": "tandem1"}),
    "tandemII": ("tandemII(A)", {"method": "tandem2"}),
    "simplimax": ("simplimax(A)", {"method": "simplimax"}),
    "bigeominT": ("bigeominT(A)", {"method": "bigeomin"}),
    "bigeominQ": ("bigeominQ(A)", {"method": "bigeomin", "oblique": True}),
    "lpT": ("lpT(A)", {"method": "lp", "oblique": False}),
    "lpQ": ("lpQ(A)", {"method": "lp"}),
    "pstQ": (
        f"pstQ(A, W = {_ZEROS}, Target = 0 * A)",
        {"method": vl.Target(0 * _WEIGHTS, _WEIGHTS), "oblique": True},
    ),
    "cureton-mulaik": (
        "quartimin(A, normalize = 'CM')",
        {"method": "quartimin", "normalize": "cureton-mulaik"},
    ),
}


def criterion_at(matrix: Matrix, transform: Matrix, arguments: dict[str, Any]) -> float:
    criterion = criterion_of(arguments["method"])
    scale = np.ones(len(matrix))
    if "normalize" in arguments:
        scale = normalizing_scale(matrix, row_lengths(matrix), arguments["normalize"])
    if isinstance(criterion, NumPyCriterion):
        return criterion._evaluate(matrix * scale[:, None] @ transform)[0]
    native = native_criterion(criterion, matrix, oblique=True)
    return kernels.evaluate(matrix, scale, native, np.ascontiguousarray(transform), 64, 1)[0]


def results(names: list[str], matrix: Matrix) -> Iterator[list[Any]]:
    for name in names:
        call, arguments = JOBS[name]
        seconds, fit = common.timed(partial(vl.rotate, matrix, **arguments), 3)
        slow, _, pattern = in_r(matrix, call)
        theirs = criterion_at(matrix, np.linalg.lstsq(matrix, pattern)[0], arguments)
        yield [name, f"{theirs:.7g}", slow, f"{fit.criterion:.7g}", seconds, slow / seconds]


if __name__ == "__main__":
    chosen = common.command_line(__doc__, JOBS, {"--gpt2": {"action": "store_true"}})
    common.announce()
    if has_r():
        loadings = (matrices.components if chosen.gpt2 else matrices.noisy_clusters)(ROWS, FACTORS)
        common.print_table(
            ["R's call", "Its criterion", "Its time (s)", "Ours", "Our time (s)", "Ratio"],
            results(chosen.jobs, loadings),
        )
