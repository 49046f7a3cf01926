"""The inputs that several calls share: a model, a corpus and labelled examples."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from varilens.core.arrays import Indices
from varilens.core.checks import whole_number
from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.models.loading import load_model
from varilens.models.model import Model
from varilens.readers.corpus import CorpusSource, corpus_files, sample_windows
from varilens.readers.examples import Examples
from varilens.studies.layer.activations import Chunks, Corpus, activations, sampled_windows

DEFAULT_TOKENS = 16_384
_MAX_TOKENS, _MAX_SAMPLED = 50_000_000, 1_000_000


def model_of(source: Model | PathLike, dtype: str = "float32") -> Model:
    return source if isinstance(source, Model) else load_model(source, dtype)


def prompts_of(prompts: str | Sequence[str]) -> tuple[str, ...]:
    found = (prompts,) if isinstance(prompts, str) else tuple(dict.fromkeys(prompts))
    if not found or not all(isinstance(prompt, str) for prompt in found):
        raise InputError("give one prompt or more, as text")
    return found


@contextmanager
def corpus_states(
    model: Model,
    corpus: CorpusSource | None,
    layers: Sequence[int],
    *,
    tokens: int,
    window: int | None,
    keep_first: bool,
    seed: int,
    progress: bool,
) -> Iterator[tuple[Corpus, str, dict[int, Chunks]]]:
    """The corpus's tokens, a phrase that says what it is, and its states at each layer."""
    window = whole_number(
        min(128, model.context) if window is None else window, "window", 2, model.context
    )
    tokens = whole_number(tokens, "tokens", 2, _MAX_SAMPLED if corpus is None else _MAX_TOKENS)
    if corpus is None:
        about = "text sampled from the model itself"
        windows = sampled_windows(model, tokens, window, seed, progress)
    else:
        files = corpus_files(corpus)
        about = files[0].name if len(files) == 1 else f"{len(files):,} files"
        about += (
            f" in {Path(corpus).name}" if len(files) > 1 and isinstance(corpus, str | Path) else ""
        )
        windows = [
            model._ids(ids, "the corpus")
            for ids in sample_windows(files, model.encode, tokens, window)
        ]
    with activations(model, windows, layers, progress) as chunks:
        yield Corpus.of_windows(model, windows, keep_first), about, chunks


def example_ids(model: Model, examples: Examples) -> list[Indices]:
    sequences = [model._ids(row.text, row.place) for row in examples.rows]
    for row, ids in zip(examples.rows, sequences, strict=True):
        if len(ids) == 1:
            raise InputError(
                f"{row.place} is one token, and position 0 is left out; write a phrase"
            )
    return sequences


def layer_list(model: Model, layers: Any) -> list[int]:
    return model._check_layers(list(layers) if hasattr(layers, "__iter__") else [layers])
