"""What is lost when states are rebuilt from all their scores, and from as few as the SAE uses."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from bench.lens_evidence.autoencoder import ACTIVE
from bench.lens_evidence.editing import edits_of, held_windows, predictions
from bench.lens_evidence.keeping import kept
from bench.lens_evidence.methods import fitted
from bench.lens_evidence.states import books
from varilens.models.interface import Edits

COLUMNS = ["Unexplained, all axes", "Added loss", f"Unexplained, {ACTIVE} a token", "Added loss"]
_WINDOWS = 8


def loss(name: str, edits: Edits) -> float:
    windows = held_windows(name, _WINDOWS)
    following = np.concatenate([ids[1:] for ids in windows])
    return -float(predictions(name, windows, edits)[np.arange(len(following)), following].mean())


def results(name: str, methods: list[str]) -> Iterator[list[Any]]:
    rows, plain = books(name).rows[books(name).held], cache(lambda: loss(name, {}))

    def measure(method: str, most: int | None) -> dict[str, float]:
        rebuild = partial(fitted(name, method).rebuilt, most=most)
        unexplained = np.square(rows - rebuild(rows)).mean() / rows.var(axis=0).mean()
        return {"unexplained": unexplained, "added": loss(name, edits_of(name, rebuild)) - plain()}

    for method in methods:
        row = [method]
        for most in (None, ACTIVE):
            found = kept(f"{name}-{method}-rebuilt-{most}", partial(measure, method, most))
            row += [f"{found['unexplained']:.2g}", f"{found['added']:z.3f}"]
        yield row
