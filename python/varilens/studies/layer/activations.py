"""A corpus's states: computed in one pass, kept on disk, and read back a chunk at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from varilens.core.arrays import Indices, Matrix, Vector, row_blocks
from varilens.core.basis import to_trained
from varilens.core.errors import InputError
from varilens.core.progress import progress_bar
from varilens.core.rows import Rows
from varilens.models.access import backend_of, opening_token, start_tokens, states_key, token_texts
from varilens.models.interface import batches
from varilens.models.model import Model
from varilens.store import cache
from varilens.store.records import load_record, save_record

# Each call goes through the rows again, in order, in trained coordinates.
Chunks = Callable[[], Iterator[Matrix]]


@dataclass(frozen=True, eq=False)
class Corpus:
    """The tokens behind the rows of states. Each array has one entry for each row."""

    ids: Indices  # into `vocabulary`
    window: Indices  # the window that the token was read in; it saw nothing outside it
    kept: Vector  # whether the row takes part in the statistics
    vocabulary: Sequence[str]
    keeps_outliers: bool = False

    @classmethod
    def of_windows(
        cls, model: Model, windows: list[Indices], opening: int, keep_first: bool
    ) -> "Corpus":
        """The first `opening` tokens of each window take no part, unless `keep_first`."""
        sizes = np.array([len(ids) for ids in windows])
        owner = np.repeat(np.arange(len(windows), dtype=np.int32), sizes)
        kept = np.ones(len(owner), bool)
        for position in range(opening):
            kept[sizes.cumsum() - sizes + position] = keep_first
        return cls(np.concatenate(windows), owner, kept, token_texts(model), keep_first)

    @classmethod
    def of_tokens(cls, tokens: Sequence[str], keeps_outliers: bool = False) -> "Corpus":
        numbers: dict[str, int] = {}
        ids = np.array([numbers.setdefault(str(token), len(numbers)) for token in tokens])
        window, kept = np.zeros(len(ids), np.int32), np.ones(len(ids), bool)
        return cls(ids, window, kept, list(numbers), keeps_outliers)


def chunks_of(rows: Rows) -> Chunks:
    """Rows that are already in memory, as chunks."""
    return lambda: (to_trained(rows.values[b], rows.basis) for b in row_blocks(*rows.shape))


def selected(chunks: Chunks, chosen: Vector) -> Iterator[tuple[Matrix, Indices]]:
    """The chosen rows of each chunk, as a copy, with their places in the corpus."""
    first = 0
    for chunk in chunks():
        places = np.flatnonzero(chosen[first : first + len(chunk)])
        if len(places):
            yield chunk[places], first + places
        first += len(chunk)


@contextmanager
def activations(
    model: Model, windows: list[Indices], layers: Sequence[int], progress: bool
) -> Iterator[dict[int, Chunks]]:
    """Each layer's states, as float32. Only what the cache lacks is computed."""
    runs, sizes = list(batches(windows)), np.array([len(ids) for ids in windows])
    digests = [cache.key_of(np.concatenate(windows[run])) for run in runs]
    key = cache.key_of("states", *states_key(model), digests, sizes)
    with cache.open_entry(key, f"states of {model.name}, {sizes.sum():,} tokens") as folder:

        def path(layer: int, run: slice) -> Path:
            return folder / f"layer{layer}-windows{run.start}-{run.stop}.safetensors"

        def read(layer: int, run: slice) -> Matrix:
            try:
                return load_record(path(layer, run), "states")
            except InputError:
                compute(run, [layer])  # a damaged file costs one chunk's work
                return load_record(path(layer, run), "states")

        def compute(run: slice, wanted: list[int]) -> None:
            batch = [ids.astype(np.int64) for ids in windows[run]]
            for layer, stream in backend_of(model).states(batch, wanted, {}):
                rows = to_trained(stream, model.basis).astype(np.float32, copy=False)
                save_record(path(layer, run), "states", rows, overwrite=True)

        missing = [(run, [n for n in layers if not path(n, run).exists()]) for run in runs]
        missing = [(run, wanted) for run, wanted in missing if wanted]
        new_rows = sum(int(sizes[run].sum()) * len(wanted) for run, wanted in missing)
        cache.make_room(folder, new_rows * model.width * np.float32().itemsize)
        with progress_bar("running the corpus", len(missing), progress) as bar:
            for run, wanted in missing:
                compute(run, wanted)
                bar.update()

        def chunks_at(layer: int) -> Chunks:
            return lambda: (read(layer, run) for run in runs)

        yield {layer: chunks_at(layer) for layer in layers}


def sampled_windows(
    model: Model, tokens: int, window: int, seed: int, progress: bool
) -> list[Indices]:
    """Text that the model writes itself, from the tokens that a text starts with."""
    first = opening_token(model)
    prompt = list(start_tokens(model)) or ([] if first is None else [first])
    if not prompt or not 0 <= prompt[0] < backend_of(model).sizes.vocabulary:
        raise InputError(
            f"{model.name} has no start or end-of-text token to write from; give a corpus"
        )
    key = cache.key_of("sample", *states_key(model), prompt, tokens, window, seed)
    with cache.open_entry(key, f"text sampled from {model.name}, {tokens:,} tokens") as folder:
        path = folder / "sample.safetensors"
        try:
            return list(load_record(path, "sample"))
        except InputError:
            pass  # absent or damaged
        prompts = [prompt] * math.ceil(tokens / window)
        written = model.generate(
            prompts, window - len(prompt), temperature=1, top_k=40, seed=seed, progress=progress
        )
        windows = [np.array([*prompt, *ids], np.int32) for ids in written]
        save_record(path, "sample", windows, overwrite=True)
        return windows
