"""Does steering work? Each rule, judged by an independent classifier, against two baselines.

The prompts were written by a language model, and are not among the fitted examples.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from transformers import pipeline

import varilens as vl
from bench import common
from varilens.core.arrays import Vector
from varilens.studies.steer.analysis import perplexity

JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SUBJECTS = [
    "new bakery",
    "documentary",
    "rental van",
    "washing machine",
    "lecture",
    "campsite",
    "podcast",
    "bicycle",
]
FRAMES = ["The {} was", "I have to say that the {}", "My opinion of the {} is that it"]
PROMPTS = [frame.format(subject) for subject in SUBJECTS for frame in FRAMES]
STRENGTHS = {
    "add": (0.5, 1, 2, 4),
    "amplify": (0.5, 1),
    "filter": (0.25, 0.5),
    "interpolate": (0.25, 0.5),
    "replace": (1, 1.5),
}
LABELS = ("positive", "negative")


def turned_at_random(steer: vl.Steer, seed: int) -> vl.Steer:
    """The same gains and centre, or the same length, in random directions."""
    turn, by = vl.Basis.random(768, seed=seed).matrix, steer.by
    if isinstance(by, vl.Conceptor):
        return replace(
            steer,
            by=replace(by, spectrum=replace(by.spectrum, directions=by.spectrum.directions @ turn)),
        )
    return replace(steer, by=replace(by, values=by.values @ turn))


def with_interval(values: Vector, transform: Any = float) -> str:
    """The mean over prompts, with a 95% bootstrap interval."""
    means = np.random.default_rng(0).choice(values, (2000, len(values))).mean(axis=1)
    return "{:.2f} ({:.2f} to {:.2f})".format(
        *map(transform, [values.mean(), *np.quantile(means, [0.025, 0.975])])
    )


def results() -> Iterator[list[Any]]:
    model, judge = (
        vl.load_model(common.MODELS["gpt2"], "float32"),
        pipeline("text-classification", JUDGE),
    )
    concept = vl.steer(model, examples="sentiment", layer=8, strengths=[]).concept
    ids = list(map(model.encode, PROMPTS))

    def measure(steers: list[Any]) -> list[str]:
        """Each prompt is steered toward each label. A hit is text that is judged to have it."""
        hits, costs = [], []
        for seed, (label, steer) in enumerate(zip(LABELS, steers, strict=True)):
            written = model.generate(ids, 16, temperature=0.8, top_k=40, seed=seed, steer=steer)
            verdicts = judge(
                [model.decode(a + b) for a, b in zip(ids, written, strict=True)], batch_size=24
            )
            hits.append([verdict["label"].lower() == label for verdict in verdicts])
            costs.append(
                [
                    np.log(perplexity(model, a, b) or np.nan)
                    for a, b in zip(ids, written, strict=True)
                ]
            )
        return [
            with_interval(np.mean(hits, axis=0)),
            with_interval(np.nanmean(costs, axis=0), np.exp),
        ]

    yield ["plain", None, *measure([None, None]), None, None]
    for rule, strengths in STRENGTHS.items():
        for strength in strengths:
            steers = [concept.steer(rule, strength, toward=label) for label in LABELS]
            random = [turned_at_random(steer, seed) for seed, steer in enumerate(steers)]
            yield [rule, f"{strength:g}", *measure(steers), *measure(random)]


if __name__ == "__main__":
    common.announce()
    common.print_table(
        ["Rule", "Strength", "Hit rate", "Perplexity", "Random: hit rate", "Random: perplexity"],
        results(),
    )
