"""Samples of the labelled sets, and their states."""

import csv
from functools import cache
from typing import NamedTuple

import numpy as np

from bench.lens_evidence.dictionary import Dictionary
from bench.lens_evidence.keeping import kept
from bench.lens_evidence.states import LAYER, TEXT, model_of
from varilens.core.arrays import Indices, Matrix
from varilens.models.interface import batches, last_rows
from varilens.models.internals import backend_of, opening_token, plain_ids
from varilens.readers.examples import read_examples

PAIRS = 200
# A set's files, and which of its disjoint samples to take.
SENTENCES = {
    "yelp": (["uci_sentiment/yelp_labelled.txt"], 0),
    "amazon": (["uci_sentiment/amazon_cells_labelled.txt"], 0),
    "subjectivity": (["subjectivity/objective.txt", "subjectivity/subjective.txt"], 0),
}
# The same, and the words that go before.
WORDS = {
    "number": ("singular-plural", 0, "The"),
    "tense": ("present-past", 0, "They"),
    "case": ("capitalize", 0, "the word"),
    "capital": ("country-capital", 0, "They went to"),
}
SCORED = ["yelp", "amazon", "subjectivity", "number", "tense", "case", "capital"]


class Sample(NamedTuple):
    """Texts 2i and 2i + 1 are of classes 0 and 1, and always stay on one side of a split."""

    rows: Matrix  # of each sentence's tokens, or of each word's last
    sizes: Indices

    def features(self, found: Dictionary) -> Matrix:
        """Pairs × 2 × axes: each text's mean score."""
        sums = np.add.reduceat(found.scores(self.rows), self.sizes.cumsum() - self.sizes)
        return (sums / self.sizes[:, None]).reshape(len(sums) // 2, 2, -1)


@cache
def texts(which: str) -> list[str]:
    rng = np.random.default_rng(0)
    if which in WORDS:
        stem, part, before = WORDS[which]
        with (TEXT / f"word_pairs/{stem}.csv").open(encoding="utf-8") as file:
            words = {row["input"]: row["output"] for row in csv.DictReader(file)}
        pairs = [(f"{before} {a}", f"{before} {b}") for a, b in words.items() if a != b]
    else:
        paths, part = SENTENCES[which]
        rows = read_examples([TEXT / path for path in paths]).rows
        labels = sorted({row.label for row in rows})
        classes = [[str(row.text).strip() for row in rows if row.label == one] for one in labels]
        pairs = list(zip(*map(rng.permutation, classes), strict=False))
    chosen = rng.permutation(len(pairs))[part * PAIRS : (part + 1) * PAIRS]
    return [str(text) for index in chosen for text in pairs[index]]


def ids_of(name: str, text: str) -> Indices:
    """After an end-of-text token, so that no word is in the first position."""
    return np.array([opening_token(model_of(name)), *plain_ids(model_of(name), text)])


@cache
def sample(name: str, which: str) -> Sample:
    def compute() -> dict[str, Matrix]:
        sequences, parts = [ids_of(name, text) for text in texts(which)], []
        for run in batches(sequences):
            ((_, stream),) = backend_of(model_of(name)).states(sequences[run], [LAYER], {})
            each = np.split(stream.copy(), last_rows(sequences[run])[:-1] + 1)
            parts += [rows[-1:] if which in WORDS else rows[1:] for rows in each]
        return Sample(np.concatenate(parts), np.array([len(rows) for rows in parts]))._asdict()

    return Sample(**kept(f"{name}-labelled-{which}", compute))
