"""The default threads against one thread, on an idle machine and while others use every core."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import varilens as vl
from bench import common
from varilens.core.threads import thread_count


@contextmanager
def spinning_processes(count: int) -> Iterator[None]:
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for other in others:
            other.kill()
            other.wait()


def jobs() -> dict[str, Callable[[], Any]]:
    model, table = vl.load_model(common.MODELS["gpt2"]), common.unit_table("gpt2")
    narrow, wide = (vl.extract(table[:10_000], "q", factors).loadings for factors in (30, 160))
    text = " ".join(map(str, np.arange(200)))
    return {
        "Oblimin, 10,000 × 30": lambda: vl.rotate(narrow, "oblimin", starts=4),
        "Varimax, 10,000 × 160": lambda: vl.rotate(wide),
        "GPT-2 on 200 numbers": lambda: model.residuals([text], 12),
        "GPT-2 generates 32 tokens": lambda: model.generate("One day", 32),
    }


def rows() -> Iterator[list[Any]]:
    for name, job in jobs().items():
        row: list[Any] = [name]
        job()
        for others in (0, thread_count()):
            with spinning_processes(others):
                with vl.using_threads(1):
                    alone = np.median([common.timed(job)[0] for _ in range(3)])
                shared = np.median([common.timed(job)[0] for _ in range(3)])
            row += [alone, shared / alone]
        yield row


if __name__ == "__main__":
    common.announce()
    common.print_table(
        ["Job", "Idle: one thread (s)", "Default / one", "Busy: one thread (s)", "Default / one"],
        rows(),
    )
