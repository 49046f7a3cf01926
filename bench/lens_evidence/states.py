"""The states that every method is fitted to, and those that it is scored on."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

import varilens as vl
from bench import common
from bench.lens_evidence.keeping import kept
from varilens.core.arrays import Indices, Matrix, Vector
from varilens.corpus.request import CorpusRequest, corpus_states
from varilens.corpus.states import find_outliers
from varilens.models.internals import quickened
from varilens.studies.lens.analysis import held_out_rows

MODELS = {"gpt2": "gpt2", "pythia-160m": "EleutherAI/pythia-160m"}
LAYER, TOKENS = 8, 65_536
TEXT = common.SHARED / "text"
BOOKS = TEXT / "books"


class States(NamedTuple):
    rows: Matrix
    usable: Vector  # neither a window's first token nor an outlier
    ids: Indices
    window: Indices

    @property
    def fitted(self) -> Vector:
        return self.usable & ~held_out_rows(len(self.rows))

    @property
    def held(self) -> Vector:
        return self.usable & held_out_rows(len(self.rows))


@cache
def model_of(name: str) -> vl.Model:
    return vl.load_model(MODELS[name], dtype="float32")


def read(name: str, corpus: Any, tokens: int) -> dict[str, Any]:
    """The fields of `States` at our layer."""
    request = CorpusRequest(corpus, tokens, None, keep_first=False)
    with corpus_states(quickened(model_of(name)), request, [LAYER], 0, progress=True) as found:
        chunks, text = found.chunks[LAYER], found.text
        usable = text.kept & ~find_outliers(chunks, text)
        return States(np.concatenate(list(chunks)), usable, text.ids, text.window)._asdict()


@cache
def books(name: str) -> States:
    """What `study_lens` reads by default."""
    return States(**kept(f"{name}-books", lambda: read(name, BOOKS, TOKENS)))


@cache
def other_text(name: str, path: str) -> Matrix:
    """The usable states of 8,192 tokens of another kind of text."""
    key = f"{name}-{path.replace('/', '-')}"
    found = States(**kept(key, lambda: read(name, TEXT / path, 8192)))
    return found.rows[found.usable]
