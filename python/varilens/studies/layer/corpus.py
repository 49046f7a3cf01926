"""From the corpus that a user names to its states at some layers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from varilens.core.checks import whole_number
from varilens.models.access import token_ids
from varilens.models.model import Model
from varilens.readers.corpus import CorpusSource, corpus_files, sample_windows
from varilens.studies.layer.activations import Chunks, Corpus, activations, sampled_windows

DEFAULT_TOKENS = 16_384
_DEFAULT_WINDOW = 128
_MAX_TOKENS, _MAX_SAMPLED = 50_000_000, 1_000_000


@dataclass(frozen=True)
class CorpusRequest:
    """The arguments that `study_layer` and `study_concept` share, under the same names."""

    corpus: CorpusSource | None
    tokens: int
    window: int | None
    keep_first: bool


@dataclass(frozen=True, eq=False)
class CorpusStates:
    """A corpus's tokens, a phrase that says what it is, and its states by layer."""

    text: Corpus
    about: str
    chunks: dict[int, Chunks]


@contextmanager
def corpus_states(
    model: Model, request: CorpusRequest, layers: Sequence[int], seed: int, progress: bool
) -> Iterator[CorpusStates]:
    """The states stay in the cache, and can be read, until the block ends."""
    window = min(_DEFAULT_WINDOW, model.context) if request.window is None else request.window
    window = whole_number(window, "window", 2, model.context)
    if request.corpus is None:
        tokens = whole_number(request.tokens, "tokens", 2, _MAX_SAMPLED)
        about = "text sampled from the model itself"
        windows = sampled_windows(model, tokens, window, seed, progress)
    else:
        tokens = whole_number(request.tokens, "tokens", 2, _MAX_TOKENS)
        files = corpus_files(request.corpus)
        about = _describe(request.corpus, files)
        sampled = sample_windows(files, model.encode, tokens, window)
        windows = [token_ids(model, ids, "the corpus") for ids in sampled]
    with activations(model, windows, layers, progress) as chunks:
        yield CorpusStates(Corpus.of_windows(model, windows, request.keep_first), about, chunks)


def _describe(source: CorpusSource, files: list[Path]) -> str:
    if len(files) == 1:
        return files[0].name
    if isinstance(source, str | Path):
        return f"{len(files):,} files in {Path(source).name}"
    return f"{len(files):,} files"
