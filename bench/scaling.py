"""How near the machine's limit we run, and how cost grows with threads and size."""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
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
from varilens.rotation.criteria import criterion_of, is_oblique, native_criterion

warnings.simplefilter("ignore", vl.VarilensWarning)


def step_seconds(
    table: Matrix,
    method: str = "varimax",
    steps: int = 6,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """The median time from one step to the next, seen through the solver's progress calls."""
    ticks: list[float] = []

    class Enough(Exception):
        pass

    def tick(*_: Any) -> None:
        ticks.append(clock())
        if len(ticks) > steps:
            raise Enough

    criterion = criterion_of(method)
    oblique = is_oblique(criterion)
    rules = Rules(gradient=0, plateau=0, window=30, exploring_steps=150, max_steps=1000)
    plan = Plan("oblique" if oblique else "orthogonal", large=True, rules=rules)
    scale = 1 / np.sqrt(np.einsum("ij,ij->i", table, table, dtype=float))
    kernels.rotate(
        table, scale, native_criterion(criterion, table, oblique), plan, tick, thread_count()
    )
    return float(np.median(np.diff(ticks)))


def by_threads() -> Iterator[list[Any]]:
    table, square = common.unit_table("gpt2"), np.ones((768, 768))
    windows = np.random.default_rng(0).integers(50_000, size=(8, 128))
    product, blocks = 2 * table.size * 768, 2 * 12 * 12 * 768**2
    jobs: dict[str, tuple[Callable[[], float], float]] = {}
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
        jobs[f"A step of {method}"] = (partial(step_seconds, table, method, 12), 2 * product)
    for name, (job, operations) in jobs.items():
        with vl.using_threads(1):
            one = job()
        with vl.using_threads(2):
            two = job()
        yield [name, one, two, one / two, operations / two / 1e9]


def serial_share() -> None:
    """Run with serial_clock.c preloaded, which counts the time spent in parallel regions."""
    clock, table = ctypes.CDLL(None).parallel_seconds, common.unit_table("gpt2")
    clock.restype = ctypes.c_double
    with vl.using_threads(2):
        outside = step_seconds(table, steps=20, clock=lambda: time.perf_counter() - clock())
    with vl.using_threads(1):
        whole = step_seconds(table, steps=20)
    print(
        f"\nSerial part of a varimax step: {1e3 * outside:.1f} of {1e3 * whole:.0f} ms on one "
        "thread"
    )


def by_size() -> Iterator[list[Any]]:
    rng = np.random.default_rng(0)
    for rows, width in ((50_000, 768), (500_000, 768), (128_256, 2_048), (128_256, 4_096)):
        with tempfile.TemporaryDirectory() as folder:
            table = np.lib.format.open_memmap(
                f"{folder}/table.npy", "w+", np.float32, (rows, width)
            )
            for first in range(0, rows, 10_000):
                block = table[first : first + 10_000]
                block[:] = rng.standard_normal(block.shape, np.float32) ** 3
            table.flush()
            run = (
                "import numpy as np, pathlib; from bench.scaling import step_seconds;"
                f"seconds = step_seconds(np.load('{folder}/table.npy', mmap_mode='r'), steps=2);"
                f"pathlib.Path('{folder}/seconds').write_text(str(seconds))"
            )
            peak = common.in_process("-c", run)[1]
            yield [
                f"{rows:,} × {width:,}",
                float(np.loadtxt(f"{folder}/seconds")),
                table.nbytes / 1e9,
                peak - table.nbytes / 1e9,
            ]


if __name__ == "__main__":
    common.announce()
    with tempfile.TemporaryDirectory() as scratch:
        source, library = Path(__file__).with_name("serial_clock.c"), f"{scratch}/clock.so"
        subprocess.run(
            ["cc", "-shared", "-fPIC", source, "-o", library, "-Wl,--no-as-needed", "-lgomp"],
            check=True,
        )
        measure = [sys.executable, "-c", "from bench.scaling import serial_share; serial_share()"]
        subprocess.run(measure, env=os.environ | {"LD_PRELOAD": library}, check=True)
    starts = {
        "import varilens": ("-c", "import varilens"),
        "varilens --help": ("-m", "varilens", "--help"),
    }
    common.print_table(
        ["Start", "Seconds"], [[name, common.in_process(*job)[0]] for name, job in starts.items()]
    )
    common.print_table(
        ["Job", "One thread (s)", "Two (s)", "Gain", "Useful GFLOP/s on two"], by_threads()
    )
    common.print_table(
        ["Table", "A step (s)", "Mapped file (GB)", "Peak beyond it (GB)"], by_size()
    )
