"""How readable are the axes? Six bases for GPT-2's table, by word intrusion and sparsity."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from sklearn.decomposition import FastICA
from transformers import AutoModel, AutoTokenizer

import varilens as vl
from bench import common
from varilens.core.arrays import Matrix, unit_rows
from varilens.core.products import matmul
from varilens.models.tables import load_table
from varilens.studies.table.words import zipf_frequencies

JUDGE = "sentence-transformers/all-MiniLM-L6-v2"


@torch.inference_mode()
def encoded(words: list[str]) -> Matrix:
    tokenizer, model = AutoTokenizer.from_pretrained(JUDGE), AutoModel.from_pretrained(JUDGE)
    parts = []
    for first in range(0, len(words), 512):
        batch = tokenizer(words[first : first + 512], padding=True, return_tensors="pt")
        parts.append((model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1))
    return unit_rows(torch.cat(parts).numpy())


def methods(table: Matrix) -> dict[str, Callable[[int], Matrix]]:
    """Each maps a seed to the tokens' scores. Seed 0 is the default run, and 1 a random start."""

    @cache
    def rotated(method: str, seed: int) -> vl.Rotation:
        if method == "promax":
            return vl.rotate(table, method, start=rotated("varimax", seed), tol=1.0)
        return vl.rotate(
            table, method, start=vl.Basis.random(768, seed=seed).matrix if seed else None
        )

    def pattern(method: str, seed: int) -> Matrix:
        return matmul(table, rotated(method, seed).transform.astype(np.float32))

    def components(_: int) -> Matrix:
        centred = table - table.mean(axis=0)
        return centred @ np.linalg.eigh(centred.T @ centred)[1]

    return {
        "trained coordinates": lambda _: table,
        "PCA": components,
        "FastICA": lambda seed: FastICA(random_state=seed).fit_transform(table),
        **{name: partial(pattern, name) for name in ("varimax", "promax", "biquartimin")},
    }


def results() -> Iterator[list[Any]]:
    source = load_table(common.MODELS["gpt2"])
    table, words = unit_rows(source.values), np.flatnonzero(zipf_frequencies(source.tokens, True))
    spaces = table[words], encoded([source.tokens[i].strip() for i in words])
    for name, method in methods(table).items():
        seconds, scores = common.timed(partial(method, 0))
        scores = scores * np.sign(
            (scores * scores * scores).sum(axis=0)
        )  # every method's heavy tail on top
        indices, stability = vl.simplicity(scores), vl.match_columns(scores, method(1)).congruence
        intrusion = [f"{vl.word_intrusion(scores[words], space):.3f}" for space in spaces]
        yield [
            name,
            *intrusion,
            indices.top_share,
            indices.complexity,
            stability.mean(),
            f"{np.mean(stability > 0.9):.0%}",
            seconds,
        ]


if __name__ == "__main__":
    warnings.simplefilter("ignore", vl.VarilensWarning)
    common.announce()
    heads = [
        "Axes",
        "Intrusion, own space",
        "Intrusion, MiniLM",
        "Top share",
        "Complexity",
        "Congruence across seeds",
        "Axes above 0.9",
        "Seconds",
    ]
    common.print_table(heads, results())
