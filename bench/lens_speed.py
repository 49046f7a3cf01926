"""The time and memory of a lens of GPT-2, against scikit-learn's FastICA and against icalens.

icalens pins its own transformers, so install it in another environment and give `--icalens`.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import varilens as vl
from bench import common
from bench.lens_evidence import methods
from bench.lens_evidence.baselines import fastica
from bench.lens_evidence.dictionary import Dictionary
from bench.lens_evidence.states import BOOKS, LAYER, TOKENS, model_of
from varilens.axes.lens_fit import Earlier, fit_layer
from varilens.axes.sparse_rotation import STEPS
from varilens.core.accumulators import Kurtosis
from varilens.core.arrays import Matrix, Vector
from varilens.corpus.request import CorpusRequest, CorpusStates, corpus_states
from varilens.corpus.states import find_outliers
from varilens.studies.lens.analysis import held_out_rows

ALL, FEW = range(13), range(1, 4)
_TIMED_STEPS = 20
OPTIONS = {"--icalens": {"type": Path, "metavar": "PYTHON", "help": "a Python that has icalens"}}


@contextmanager
def whole_command(layers: Sequence[int]) -> Iterator[tuple[float, Path, CorpusStates]]:
    """Run it with an empty cache, and print its row. Gives its time, folder and cached states."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, VARILENS_CACHE=folder):
        span, out = f"{layers[0]}-{layers[-1]}", Path(folder) / "lens"
        flags = ["--layers", span, "--corpus", BOOKS, "--tokens", TOKENS, "--out", out]
        seconds, peak = common.command("lens", "gpt2", *flags)
        common.print_table(
            ["Whole command", "Seconds", "Peak, GB"], [[f"layers {span}", seconds, peak]]
        )
        request = CorpusRequest(BOOKS, TOKENS, None, keep_first=False)
        with corpus_states(model_of("gpt2"), request, layers, 0, progress=False) as states:
            yield seconds, out, states


def split(states: CorpusStates, layer: int) -> tuple[Vector, Vector]:
    """The rows that a lens fits, and those that it holds out."""
    usable = states.text.kept & ~find_outliers(states.chunks[layer], states.text)
    held = held_out_rows(len(usable))
    return usable & ~held, usable & held


def rows_of(states: CorpusStates, layer: int) -> list[Matrix]:
    chunks = states.chunks[layer]
    return [chunks.gathered(part, np.asarray) for part in split(states, layer)]


def median_kurtosis(scores: Matrix) -> float:
    return float(np.median(Kurtosis(scores.mean(axis=0)).add(scores).finish()))


def fit_every_layer(states: CorpusStates) -> dict[int, Dictionary]:
    """As `study_lens` does, without contexts and labels, which FastICA does not make either."""
    found, earlier = {}, None
    for layer, chunks in states.chunks.items():
        fitted, _ = split(states, layer)
        fit = fit_layer(chunks, fitted, model_of("gpt2").width, earlier, STEPS, seed=0)
        earlier = Earlier(chunks, fitted, fit.whitening.mean, fit.projection)
        found[layer] = Dictionary.of_basis(fit.whitening.mean, fit.projection)
    return found


def full_fastica(fitted: Matrix, held: Matrix) -> dict[str, Any]:
    """The one full run, which is kept."""
    path = common.BASELINES / "gpt2-fastica.json"
    if not path.exists():
        found = methods.fitted("gpt2", "FastICA")  # the evidence's, which is on the same states
        kurtosis = median_kurtosis(found.scores(held))
        path.write_text(
            json.dumps({"rows": len(fitted), "steps": int(found.steps), "kurtosis": kurtosis})
        )
    if (kept := json.loads(path.read_text()))["rows"] != len(fitted):
        raise SystemExit(f"{path} is a run on other states; delete it to have it made again")
    return kept


def against_fastica(states: CorpusStates) -> Iterator[list[Any]]:
    ours, lens = common.timed(lambda: fit_every_layer(states))
    fitted, held = rows_of(states, LAYER)
    yield ["lens", ours, median_kurtosis(lens[LAYER].scores(held)), ""]
    full = full_fastica(fitted, held)
    first, _ = common.timed(lambda: fastica(fitted, 0, max_iter=1), repeats=2)
    short, early = common.timed(lambda: fastica(fitted, 0, max_iter=1 + _TIMED_STEPS))
    whole = first + (short - first) / (early.steps - 1) * (full["steps"] - 1)
    for name, seconds, kurtosis in (
        (f"FastICA's default, {full['steps']} steps", whole, full["kurtosis"]),
        (f"FastICA stopped at {early.steps} steps", short, median_kurtosis(early.scores(held))),
    ):
        total = seconds * len(lens)
        yield [f"{name} (extrapolated from layer {LAYER})", total, kurtosis, f"{total / ours:.1f}×"]


def against_icalens(
    python: Path, ours: float, out: Path, states: CorpusStates
) -> Iterator[list[Any]]:
    lens, task = vl.load(out), out.parent / "task.npz"
    fitted, held = zip(*(split(states, layer) for layer in FEW), strict=True)
    windows = states.text.ids.reshape(states.text.window[-1] + 1, -1)
    np.savez(task, windows=windows, layers=FEW, fitted=fitted, held=held)
    peer = [python, Path(__file__).with_name("icalens_peer.py"), task]
    theirs, _ = common.timed(lambda: subprocess.run(peer, check=True, stdout=subprocess.DEVNULL))
    our_scores = [
        (rows_of(states, n)[1] - lens.layers[n].mean) @ lens.layers[n].projection for n in FEW
    ]
    their_scores = [np.load(task.with_name(f"scores{n}.npy")) for n in FEW]
    yield ["varilens lens", ours, *map(median_kurtosis, our_scores), ""]
    yield ["icalens", theirs, *map(median_kurtosis, their_scores), f"{theirs / ours:.1f}×"]


def main() -> None:
    arguments = common.command_line(__doc__, ["all-layers", "few-layers"], OPTIONS)
    common.announce()
    if "all-layers" in arguments.jobs:
        with whole_command(ALL) as (_, _, states):
            if common.has_peer("sklearn", "FastICA"):
                columns = [
                    "Fit of every layer",
                    "Seconds",
                    f"Kurtosis at {LAYER}",
                    "Ours is faster",
                ]
                common.print_table(columns, against_fastica(states))
    if "few-layers" in arguments.jobs:
        with whole_command(FEW) as run:
            if arguments.icalens is None:
                common.skip("icalens", "--icalens was not given")
                return
            columns = ["From text", "Seconds", *(f"Kurtosis at {n}" for n in FEW), "Ours is faster"]
            common.print_table(columns, against_icalens(arguments.icalens, *run))


if __name__ == "__main__":
    main()
