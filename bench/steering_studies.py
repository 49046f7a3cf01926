"""The word tasks, erasure and held concepts, as `steer` itself measures them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import varilens as vl
from bench import common
from bench.steering import MODELS, TEXT, public_sentiment
from varilens.studies.steer.findings import Estimate

TASKS = ("capitalize", "country-capital", "present-past", "singular-plural")
CONCEPTS = ("sentiment", "tense", "formality")


def spelled(found: Estimate, digits: int = 2) -> str:
    return f"{found.value:z.{digits}f} ({found.low:z.{digits}f} to {found.high:z.{digits}f})"


def mean_over_tasks(estimates: list[Any]) -> str | None:
    if estimates[0] is None:
        return None
    value = np.mean([one.value for one in estimates])
    half = np.linalg.norm([(one.high - one.low) / 2 for one in estimates]) / len(estimates)
    return f"{value:.2f} ± {half:.2f}"


def tasks(model: vl.Model, _: int) -> Iterator[list[Any]]:
    studies = [vl.steer(model, pairs=TEXT / f"word_pairs/{task}.csv") for task in TASKS]
    for scores in zip(*(study.task for study in studies), strict=True):
        real, random = [one.accuracy for one in scores], [one.random for one in scores]
        each = [f"{one.value:.2f}" for one in real]
        yield [scores[0].method, *each, mean_over_tasks(real), mean_over_tasks(random)]


def erasure(model: vl.Model, layer: int) -> Iterator[list[Any]]:
    for one in vl.steer(model, examples=public_sentiment(), layer=layer, rule="erase").erasures:
        yield [
            one.method,
            spelled(one.accuracy),
            spelled(one.final_accuracy),
            spelled(one.added_loss, 3),
        ]


def holding(model: vl.Model, layer: int) -> Iterator[list[Any]]:
    for steered in CONCEPTS:
        others = [name for name in CONCEPTS if name != steered]
        for leak in vl.steer(
            model, examples=steered, layer=layer, strengths=[1], hold=others
        ).leaks:
            yield [steered, leak.concept, leak.cosine, spelled(leak.free, 3), spelled(leak.held, 3)]


TABLES = {
    tasks: ["Method", *TASKS, "Mean", "Random: mean"],
    erasure: ["Method", "Probe", "At the last layer", "Added loss"],
    holding: ["Steered", "Measured", "Cosine", "Nothing held", "Held"],
}


def main() -> None:
    for job in common.command_line(__doc__, MODELS).jobs:
        name, layer = MODELS[job]
        model = vl.load_model(name, "float32")
        print(f"\n{name}")
        for rows, columns in TABLES.items():
            common.print_table(columns, rows(model, layer))


if __name__ == "__main__":
    main()
