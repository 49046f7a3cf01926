"""The default call of this version against release 1's, each in a process of its own.

Install release 1 into a folder, from the checkout:

    pip install --no-deps --target /tmp/release1 "git+file://$PWD@016b6c6"
    python -m bench.release1 --release1 /tmp/release1

A lower criterion is better. Steps are those that the result reports, without any warm-up.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import varilens as vl
from bench import common, matrices

_ON_THE_TABLE = ("biquartimin", "oblimin", "quartimax", "equamax", "parsimax", "promax")
JOBS = {
    **{method: (partial(common.unit_table, "gpt2"), method) for method in _ON_THE_TABLE},
    "activations": (matrices.whitened_activations, "varimax"),
    "gaussian-20000x256": (partial(matrices.gaussian, 20_000, 256), "varimax"),
    "gaussian-4000x128": (partial(matrices.gaussian, 4_000, 128), "varimax"),
    "42000x60": (partial(matrices.components, 42_000, 60), "varimax"),
    "24x4": (matrices.harman, "varimax"),
}
OPTIONS = {"--release1": {"type": Path, "metavar": "DIR", "help": "where release 1 is installed"}}

# Either version can run this. A quick call is repeated for two seconds, and its best time taken.
_DEFAULT_CALL = """
import json, sys, time
import numpy as np
import varilens as vl

matrix, method = np.load(sys.argv[1]), sys.argv[2]
vl.rotate(np.random.default_rng(0).standard_normal((20, 3)))  # so that imports are not timed
times = []
while sum(times) < 2:
    start = time.perf_counter()
    fit = vl.rotate(matrix, method)
    times.append(time.perf_counter() - start)
print(json.dumps([vl.__file__, float(fit.criterion), fit.iterations, min(times)]))
"""


def default_call(home: Path, matrix: Path, method: str) -> tuple[str, int, float]:
    """The criterion, steps and seconds of the varilens that is in the folder `home`."""
    output = subprocess.check_output(
        [sys.executable, "-c", _DEFAULT_CALL, matrix, method],
        env=os.environ | {"PYTHONPATH": str(home)},
        cwd=matrix.parent,
    )
    imported, criterion, steps, seconds = json.loads(output)
    if not Path(imported).is_relative_to(home):
        sys.exit(f"Python took varilens from {imported}, and not from {home}; see --help")
    return f"{criterion:.7g}", steps, seconds


def compare(name: str, release1: Path) -> list[Any]:
    make, method = JOBS[name]
    with tempfile.TemporaryDirectory() as folder:
        matrix = Path(folder, "matrix.npy")
        np.save(matrix, np.asarray(make()))
        before = default_call(release1.resolve(), matrix, method)
        now = default_call(Path(vl.__file__).parents[1], matrix, method)
    return [name, *before, *now, before[-1] / now[-1]]


def main() -> None:
    arguments = common.command_line(__doc__, JOBS, OPTIONS)
    if not arguments.release1:
        common.skip("release 1", "give --release1 DIR, as python -m bench.release1 --help explains")
        return
    common.announce()
    heads = ["Job", "Release 1's criterion", "Its steps", "Its time (s)", "Ours", "Our steps"]
    common.print_table(
        [*heads, "Our time (s)", "Ratio"],
        (compare(name, arguments.release1) for name in arguments.jobs),
    )


if __name__ == "__main__":
    main()
