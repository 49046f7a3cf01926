"""What the benchmarks share: timing, tables, and the long baselines' histories."""

import itertools
import json
import os
import platform
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

import varilens as vl
from bench.reference.rotation import Step
from varilens import native
from varilens.core.arrays import Matrix, unit_rows
from varilens.core.threads import thread_count
from varilens.models.tables import load_table
from varilens.report.parts import shown

SHARED = Path(__file__).resolve().parents[2] / "shared"
MODELS = {"gpt2": "openai-community/gpt2", "smollm2": "HuggingFaceTB/SmolLM2-135M"}
_TIMED_STEPS = 20


def announce() -> None:
    """Name BLAS's kernel too: a baseline on the wrong one would flatter us."""
    blas = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
    print(
        f"{platform.machine()}, {thread_count()} threads, kernels {native.INSTRUCTION_SET}, "
        f"NumPy {np.__version__} on {', '.join(map(str, blas))}",
        flush=True,
    )


def print_table(
    columns: Sequence[str], rows: Iterator[Sequence[Any]] | Sequence[Sequence[Any]]
) -> None:
    print()
    for row in itertools.chain([columns, ["---"] * len(columns)], rows):
        print("| " + " | ".join(map(shown, row)) + " |", flush=True)


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The best of several times, and the result."""
    time.sleep(0.2)  # for the last contestant's threads to stop spinning
    best = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return best, result


def in_process(*arguments: Any, **environment: str) -> tuple[float, float]:
    """Run Python anew. Returns seconds, and peak memory in GB."""
    # A child inherits its parent's peak, so a small go-between does the measuring.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, *map(str, arguments)]
    seconds, peak = subprocess.check_output(command, env=os.environ | environment).split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9


def command(*arguments: Any, **environment: str) -> tuple[float, float]:
    return in_process("-m", "varilens", *arguments, **environment)


def unit_table(name: str) -> Matrix:
    return unit_rows(load_table(MODELS[name]).values)


def long_baseline(name: str, steps: int, run: Callable[[], Iterator[Step]]) -> tuple[float, float]:
    """Its final criterion, from the one full run that is kept, and its extrapolated time."""
    path = Path(__file__).parent / "baselines" / f"{name}.json"
    if not path.exists():
        whole = list(itertools.islice(run(), steps + 1))
        kept = {
            "criterion": [s.value for s in whole],
            "evaluations": [s.evaluations for s in whole],
        }
        path.write_text(json.dumps(kept))
    history, live = json.loads(path.read_text()), run()
    first = next(live)  # untimed, as it touches fresh memory
    seconds, last = timed(lambda: list(itertools.islice(live, _TIMED_STEPS))[-1])
    # Scale by steps or by evaluations of the criterion, whichever gives the baseline less time.
    by_evaluations = (history["evaluations"][steps] - 1) / (last.evaluations - first.evaluations)
    return history["criterion"][steps], seconds * min(steps / _TIMED_STEPS, by_evaluations)


def time_to_reach(goal: float, fit: vl.Rotation, method: Any, repeats: int = 1) -> float:
    """Time the whole call again, cut off at an early step whose float64 criterion meets `goal`."""
    # A search in integers thinks a little too well of itself, so its history is only a bound.
    early, late = max(int(np.argmax(fit.history <= goal)), 1), len(fit.history)
    steps, best = early, np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", vl.VarilensWarning)
        while late - early > late // 30:
            cut_off = partial(vl.rotate, fit.loadings, method, starts=1, max_iter=steps)
            seconds, cut = timed(cut_off, repeats)
            if cut.criterion <= goal:
                late, best = steps, seconds
            else:
                early = steps + 1
            steps = (early + late) // 2
    return best
