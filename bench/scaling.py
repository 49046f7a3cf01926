"""How near the machine's limit we run, and how cost grows with threads and size.

Early steps cost more than later ones, so "a step" is the mean of a fixed number from the start,
without the set-up. It compares sizes and threads, and does not predict the time of a whole run.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import varilens as vl
from bench import common
from varilens.core.arrays import Matrix
from varilens.core.threads import thread_count
from varilens.native import kernels
from varilens.native.structures import Plan, Rules
from varilens.rotation.criteria import native_criterion
from varilens.rotation.methods import criterion_of, is_oblique

warnings.simplefilter("ignore", vl.VarilensWarning)

STEPS = 40
GROWTH = ((50_000, 768), (500_000, 768))
WIDE, WIDE_STEPS = ((128_256, 2_048), (128_256, 4_096)), 4


def step_seconds(
    table: Matrix,
    method: str = "varimax",
    steps: int = STEPS,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """The mean time of the first `steps` steps, seen through the solver's progress calls."""
    ticks: list[tuple[int, float]] = []

    class Enough(Exception):
        pass

    def tick(_start: int, step: int, *_: float) -> None:
        ticks.append((step, clock()))
        if step - ticks[0][0] >= steps:
            raise Enough

    criterion = criterion_of(method)
    oblique = is_oblique(criterion)
    rules = Rules(gradient=0, plateau=0, window=30, exploring_steps=150, max_steps=1000)
    plan = Plan("oblique" if oblique else "orthogonal", large=True, rules=rules)
    scale = 1 / np.sqrt(np.einsum("ij,ij->i", table, table, dtype=float))
    kernels.rotate(
        table, scale, native_criterion(criterion, table, oblique), plan, tick, thread_count()
    )
    taken, seconds = np.subtract(ticks[-1], ticks[0])
    if taken < steps:
        raise RuntimeError(f"the search ended after {taken:.0f} of the {steps} steps to be timed")
    return float(seconds / taken)


def by_threads() -> Iterator[list[Any]]:
    table, square = common.unit_table("gpt2"), np.ones((768, 768))
    windows = np.random.default_rng(0).integers(50_000, size=(8, 128))
    product, blocks = 2 * table.size * 768, 2 * 12 * 12 * 768**2
    jobs: dict[str, tuple[Callable[[], float], float | None]] = {}
    for dtype in ("float32", "float64"):
        a, b, model = (
            table.astype(dtype),
            square.astype(dtype),
            vl.load_model(common.MODELS["gpt2"], dtype),
        )
        multiply = partial(np.matmul, a, b, out=np.zeros_like(a))
        jobs[f"NumPy's product, {dtype}"] = (
            lambda work=multiply: common.timed(work, 3)[0],
            product,
        )
        forward = partial(model.residuals, windows, 12)
        jobs[f"Forward pass, {dtype}"] = (
            lambda work=forward: common.timed(work, 2)[0],
            blocks * windows.size,
        )
    for method in ("varimax", "biquartimin", "oblimin"):
        # No rate, since a step need not make the dense products.
        jobs[f"A step of {method}, mean of {STEPS}"] = (partial(step_seconds, table, method), None)
    for name, (job, operations) in jobs.items():
        with vl.using_threads(1):
            one = job()
        with vl.using_threads(2):
            two = job()
        yield [name, one, two, one / two, operations and operations / two / 1e9]


def serial_share() -> None:
    """Run with serial_clock.c preloaded, which counts the time spent in parallel regions."""
    clock, table = ctypes.CDLL(None).parallel_seconds, common.unit_table("gpt2")
    clock.restype = ctypes.c_double
    with vl.using_threads(2):
        outside = step_seconds(table, clock=lambda: time.perf_counter() - clock())
    with vl.using_threads(1):
        whole = step_seconds(table)
    common.print_table(
        [f"A step of varimax on one thread, mean of {STEPS} (ms)", "Its serial part (ms)"],
        [[1e3 * whole, 1e3 * outside]],
    )


def write_hidden_structure(path: str, rows: int, width: int) -> None:
    """Sparse rows, turned at random so that the search has something to find."""
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.standard_normal((width, width), np.float32))[0]
    table = np.lib.format.open_memmap(path, "w+", np.float32, (rows, width))
    for first in range(0, rows, 10_000):
        block = table[first : first + 10_000]
        block[:] = rng.standard_normal(block.shape, np.float32) ** 3 @ turn
    table.flush()


def by_size(sizes: Sequence[tuple[int, int]], steps: int) -> Iterator[list[Any]]:
    for rows, width in sizes:
        with tempfile.TemporaryDirectory() as folder:
            path, result = f"{folder}/table.npy", f"{folder}/seconds"
            write_hidden_structure(path, rows, width)
            run = (
                "import numpy as np; from bench.scaling import step_seconds;"
                f"table = np.load({path!r}, mmap_mode='r');"
                f"np.savetxt({result!r}, [step_seconds(table, steps={steps})])"
            )
            peak = common.in_process("-c", run)[1]
            seconds, size = float(np.loadtxt(result)), Path(path).stat().st_size / 1e9
            yield [f"{rows:,} × {width:,}", seconds, 1e6 * seconds / rows, size, peak - size]


def print_serial_share() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source, library = Path(__file__).with_name("serial_clock.c"), f"{scratch}/clock.so"
        subprocess.run(
            ["cc", "-shared", "-fPIC", source, "-o", library, "-Wl,--no-as-needed", "-lgomp"],
            check=True,
        )
        measure = [sys.executable, "-c", "from bench.scaling import serial_share; serial_share()"]
        subprocess.run(measure, env=os.environ | {"LD_PRELOAD": library}, check=True)


def print_starts() -> None:
    starts = {
        "import varilens": ("-c", "import varilens"),
        "varilens --help": ("-m", "varilens", "--help"),
    }
    common.print_table(
        ["Start", "Seconds"], [[name, common.in_process(*job)[0]] for name, job in starts.items()]
    )


def print_threads() -> None:
    common.print_table(
        ["Job", "One thread (s)", "Two (s)", "Gain", "Useful GFLOP/s on two"], by_threads()
    )


def print_sizes(sizes: Sequence[tuple[int, int]], steps: int) -> None:
    step = f"A step, mean of {steps} (s)"
    common.print_table(
        ["Table", step, "For each row (µs)", "Mapped file (GB)", "Peak beyond it (GB)"],
        by_size(sizes, steps),
    )


JOBS = {
    "serial": print_serial_share,
    "start": print_starts,
    "threads": print_threads,
    "growth": partial(print_sizes, GROWTH, STEPS),
    "wide": partial(print_sizes, WIDE, WIDE_STEPS),
}

if __name__ == "__main__":
    chosen = common.command_line(__doc__, JOBS).jobs
    common.announce()
    for name in chosen:
        JOBS[name]()
