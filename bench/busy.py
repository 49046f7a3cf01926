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


TITLES = {
    "oblimin": "Oblimin, 10,000 × 30",
    "varimax": "Varimax, 10,000 × 160",
    "forward": "GPT-2 on 200 numbers",
    "generation": "GPT-2 generates 32 tokens",
}


def jobs() -> dict[str, Callable[[], Any]]:
    model, table = vl.load_model(common.MODELS["gpt2"]), common.unit_table("gpt2")
    narrow, wide = (vl.extract(table[:10_000], "q", factors).loadings for factors in (30, 160))
    text = " ".join(map(str, np.arange(200)))
    return {
        "oblimin": lambda: vl.rotate(narrow, "oblimin", starts=4),
        "varimax": lambda: vl.rotate(wide),
        "forward": lambda: model.residuals([text], 12),
        "generation": lambda: model.generate("One day", 32),
    }


def rows(names: list[str]) -> Iterator[list[Any]]:
    prepared = jobs()
    for name in names:
        job = prepared[name]
        row: list[Any] = [TITLES[name]]
        job()
        for others in (0, thread_count()):
            with spinning_processes(others):
                with vl.using_threads(1):
                    alone = np.median([common.timed(job)[0] for _ in range(3)])
                shared = np.median([common.timed(job)[0] for _ in range(3)])
            row += [alone, shared / alone]
        yield row


if __name__ == "__main__":
    chosen = common.command_line(__doc__, TITLES).jobs
    common.announce()
    common.print_table(
        ["Job", "Idle: one thread (s)", "Default / one", "Busy: one thread (s)", "Default / one"],
        rows(chosen),
    )
