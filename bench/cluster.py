"""`study_layer` of GPT-2 on a Dask cluster that this starts on the loopback, one thread a worker.

`workers` times one worker against two, from the call to its result, with empty caches. `memory`
gives the client's peak at two sizes of corpus, and `bytes` what crosses the network.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from distributed import Client

import varilens as vl
from bench import common
from varilens.corpus.cluster import _RemoteCorpus

MODEL, BOOKS = common.MODELS["gpt2"], common.SHARED / "text/books"
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def _dask(*arguments: Any, **environment: str) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", "dask", *map(str, arguments), *_LOOPBACK]
    with subprocess.Popen(
        command, env=os.environ | environment, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def scheduler() -> Iterator[str]:
    """Yields its address."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "scheduler.json")
        with _dask("scheduler", "--port", 0, "--scheduler-file", file) as process:
            while not (file.exists() and file.read_text().endswith("}")):
                if process.poll() is not None:
                    raise RuntimeError("the scheduler did not start")
                time.sleep(0.05)
            yield json.loads(file.read_text())["address"]


def worker(address: str, cache: Path, preload: str = "", **environment: str) -> Any:
    """A context that yields its process. `preload` is Python for it to run first."""
    cache.mkdir(exist_ok=True)
    (script := cache / "preload.py").write_text(preload)
    options = ["--nthreads", 1, "--no-nanny", "--memory-limit", 0, "--preload", script]
    settings = {"VARILENS_CACHE": str(cache), "OMP_NUM_THREADS": "1"} | environment
    return _dask("worker", address, *options, **settings)


@contextmanager
def cluster(workers: int) -> Iterator[str]:
    with ExitStack() as stack:
        address = stack.enter_context(scheduler())
        for _ in range(workers):
            cache = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            stack.enter_context(worker(address, cache))
        with Client(address) as client:
            client.wait_for_workers(workers, timeout=120)
        yield address


def by_workers() -> Iterator[list[Any]]:
    study_layer = partial(vl.study_layer, MODEL, 8, corpus=BOOKS)
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, VARILENS_CACHE=cache):
        study_layer(tokens=1024)  # or the run on one worker would pay for the client's imports
    for tokens in (32_768, 131_072):
        runs = []
        for workers in (1, 2):
            with cluster(workers) as address:
                runs.append(common.timed(partial(study_layer, tokens=tokens, cluster=address)))
        (one_seconds, one), (two_seconds, two) = runs
        difference = np.abs(two.axes.projection - one.axes.projection).max()
        yield [tokens, one_seconds, two_seconds, one_seconds / two_seconds, difference]


def by_tokens() -> Iterator[list[Any]]:
    with cluster(2) as address, tempfile.TemporaryDirectory() as folder:
        for tokens in (70_000, 700_000):
            flags = ["--layer", 1, "--corpus", BOOKS, "--tokens", tokens, "--cluster", address]
            out = Path(folder, str(tokens))
            seconds, peak = common.command("layer", MODEL, *flags, "--quiet", "--out", out)
            yield [vl.load(out).rows, seconds, peak]


def by_summary() -> Iterator[list[Any]]:
    """Pickled sizes, for 16 shards of 4,096 tokens at one layer."""
    sizes: list[Counter[str]] = []
    summaries = _RemoteCorpus.summaries

    def measured(*arguments: Any) -> Iterator[Any]:
        sizes.append(Counter())
        for summary in summaries(*arguments):
            kind = type(summary).__name__
            if getattr(summary, "ndim", 1) == 2:
                kind = f"rows × {summary.shape[1]}"
            sizes[-1][kind] += len(pickle.dumps(summary))
            yield summary

    with cluster(2) as address, patch.object(_RemoteCorpus, "summaries", measured):
        for study in (partial(vl.study_layer, layer=1), partial(vl.study_lens, layers=1, steps=1)):
            with (
                tempfile.TemporaryDirectory() as cache,
                patch.dict(os.environ, VARILENS_CACHE=cache),
            ):
                study(MODEL, corpus=BOOKS, tokens=65_536, cluster=address)
            yield from (
                [study.func.__name__, kind, size // 16]
                for one in sizes
                for kind, size in one.items()
            )
            sizes.clear()


TABLES = {
    "workers": (["Tokens", "One worker (s)", "Two (s)", "Gain", "Axes differ by"], by_workers),
    "memory": (["States", "Seconds", "The client's peak (GB)"], by_tokens),
    "bytes": (["Study", "What comes back", "Bytes for each shard"], by_summary),
}

if __name__ == "__main__":
    chosen = common.command_line(__doc__, TABLES).jobs
    common.announce()
    for name in chosen:
        common.print_table(TABLES[name][0], TABLES[name][1]())
