"""What the benchmarks share: choosing jobs, timing, tables, and the long baselines' histories."""

import argparse
import importlib.util
import itertools
import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from bench.reference.rotation import Step
from varilens import native
from varilens.core.arrays import Matrix, unit_rows
from varilens.core.threads import thread_count
from varilens.models.tables import load_table
from varilens.report.parts import shown

SHARED = Path(__file__).resolve().parents[2] / "shared"
MODELS = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M",
    "gpt2-medium": "openai-community/gpt2-medium",
    "pythia-70m": "EleutherAI/pythia-70m",
    "pythia-160m": "EleutherAI/pythia-160m",
}
BASELINES = Path(__file__).parent / "baselines"
_TIMED_STEPS = 20


def command_line(
    description: str | None, jobs: Collection[str], options: dict[str, Any] | None = None
) -> argparse.Namespace:
    """Read the names of the jobs to run, by default all, and a script's own `options`."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(jobs)}; by default, all")
    for flag, settings in (options or {}).items():
        parser.add_argument(flag, **settings)
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.jobs if name not in jobs]:
        parser.error(f"there is no job {unknown[0]!r}; choose from {', '.join(jobs)}")
    arguments.jobs = arguments.jobs or list(jobs)
    return arguments


def skip(job: str, reason: str) -> None:
    print(f"\nSkipped {job}: {reason}.", flush=True)


def has_peer(module: str, job: str) -> bool:
    """Whether `module` is installed. If not, say that `job` is skipped."""
    if not (found := importlib.util.find_spec(module) is not None):
        skip(job, f"{module} is not installed (pip install '.[bench]')")
    return found


def announce() -> None:
    """Name BLAS's kernel too: a baseline on the wrong one would flatter us."""
    blas = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
    print(
        f"{platform.machine()}, {thread_count()} threads, kernels {native.INSTRUCTION_SET}, "
        f"NumPy {np.__version__} on {', '.join(map(str, blas))}",
        flush=True,
    )


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print Markdown as the rows arrive, or nothing if there are none."""
    rows = iter(rows)
    if (first := next(rows, None)) is None:
        return
    print()
    for row in itertools.chain([columns, ["---"] * len(columns), first], rows):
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


def extrapolated(run: Iterator[Step], steps: int) -> float:
    """The seconds of a baseline whose steps all cost alike."""
    next(run)  # untimed, as it touches fresh memory
    return timed(lambda: list(itertools.islice(run, _TIMED_STEPS)))[0] * steps / _TIMED_STEPS


def long_baseline(name: str, steps: int, run: Callable[[], Iterator[Step]]) -> tuple[float, float]:
    """Its final criterion, from the one full run that is kept, and its extrapolated time."""
    path = BASELINES / f"{name}.json"
    if not path.exists():
        whole = list(itertools.islice(run(), steps + 1))
        kept = {
            "criterion": [s.value for s in whole],
            "evaluations": [s.evaluations for s in whole],
        }
        path.write_text(json.dumps(kept))
    history, live = json.loads(path.read_text()), run()
    first = next(live)  # untimed, as it touches fresh memory
    if not np.isclose(first.value, history["criterion"][0], rtol=1e-4, atol=0):
        sys.exit(f"{path} is the history of another matrix; delete it to have it made again")
    seconds, last = timed(lambda: list(itertools.islice(live, _TIMED_STEPS))[-1])
    # Scale by steps or by evaluations of the criterion, whichever gives the baseline less time.
    by_evaluations = (history["evaluations"][steps] - 1) / (last.evaluations - first.evaluations)
    return history["criterion"][steps], seconds * min(steps / _TIMED_STEPS, by_evaluations)
