"""From the corpus that a user names to its states at some layers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from varilens.core.checks import whole_number
from varilens.core.errors import InputError
from varilens.models.access import plain_ids, start_tokens
from varilens.models.model import Model
from varilens.readers.corpus import CorpusSource, Documents, sample_windows, settled
from varilens.readers.strings import Strings
from varilens.studies.layer.activations import Chunks, Corpus, activations, sampled_windows

DEFAULT_TOKENS = 16_384
_DEFAULT_WINDOW = 128
_MAX_TOKENS, _MAX_SAMPLED = 50_000_000, 1_000_000


@dataclass
class CorpusRequest:
    """The arguments that `study_layer` and `study_concept` share, under the same names."""

    corpus: CorpusSource | Strings | None
    tokens: int
    window: int | None
    keep_first: bool

    def __post_init__(self) -> None:
        if self.corpus is not None:
            self.corpus = settled(self.corpus)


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
    start = start_tokens(model)
    opening = max(len(start), 1)
    window = whole_number(window, "window", opening + 1, model.context)
    if request.corpus is None:
        tokens = whole_number(request.tokens, "tokens", 2, _MAX_SAMPLED)
        about = "text sampled from the model itself"
        windows = sampled_windows(model, tokens, window, seed, progress)
    else:
        tokens = whole_number(request.tokens, "tokens", 2, _MAX_TOKENS)
        documents = Documents(request.corpus)
        windows = sample_windows(documents, partial(plain_ids, model), tokens, window, start)
        about = documents.about()
        del documents  # it may hold a large file
    text = Corpus.of_windows(model, windows, opening, request.keep_first)
    if text.ids.max() >= len(text.vocabulary):
        raise InputError(
            f"the tokenizer of {model.name} gives the id {text.ids.max():,}, and the model has "
            f"only {len(text.vocabulary):,} tokens; use the tokenizer that it was trained with"
        )
    with activations(model, windows, layers, progress) as chunks:
        yield CorpusStates(text, about, chunks)
