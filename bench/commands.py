"""Each command on GPT-2 from start to finish, with an empty cache, on one thread and on two."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import common

MODEL = common.MODELS["gpt2"]
BOOKS = ("--corpus", common.SHARED / "text/books")


def jobs(axes: Path) -> dict[str, tuple[Any, ...]]:
    """`axes` is where the first job leaves its result."""
    methods = ("promax", "biquartimin", "oblimin")
    return {
        "table": ("table", MODEL),
        **{f"table --method {name}": ("table", MODEL, "--method", name) for name in methods},
        "rebase": ("rebase", MODEL, "--basis", axes),
        "layer": ("layer", MODEL, "--layer", 8, *BOOKS),
        "concept": ("concept", MODEL, *BOOKS),
        "steer": ("steer", MODEL, "--examples", "sentiment", "--layer", 8),
        "reproduce": ("reproduce", *BOOKS),
    }


def run(job: tuple[Any, ...], threads: int, out: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as cache:
        options = ("--threads", threads, "--out", out, "--overwrite", "--quiet")
        return common.command(*job, *options, VARILENS_CACHE=cache)


def results(folder: Path) -> Iterator[list[Any]]:
    for name, job in jobs(folder / "table").items():
        one = run(job, 1, folder / name)[0]
        two, peak = run(job, 2, folder / name)
        yield [name, one, two, one / two, peak]


if __name__ == "__main__":
    common.announce()
    with tempfile.TemporaryDirectory() as scratch:
        common.print_table(
            ["Command", "One thread (s)", "Two (s)", "Gain", "Peak GB"], results(Path(scratch))
        )
