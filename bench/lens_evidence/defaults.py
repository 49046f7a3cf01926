"""Kaiser normalisation and the number of steps, on text that no other table is scored on."""

from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import numpy as np

from bench.lens_evidence.dictionary import Dictionary
from bench.lens_evidence.labelled import FOR_DEFAULTS
from bench.lens_evidence.methods import fitted, layer_before, lens, timed_fit
from bench.lens_evidence.probing import COUNTS, difference, probed, with_interval
from bench.lens_evidence.sparsity import kurtosis
from bench.lens_evidence.states import books, other_text
from varilens.rotation.search import search
from varilens.studies.lens import turning

COLUMNS = [
    "Kaiser",
    "Steps",
    "CPU s",
    "Kurtosis",
    "Lower quartile",
    *(f"Probe, {count}" for count in COUNTS),
    "Mean probe, minus the default's",
]


def variant(name: str, normalize: bool, steps: int) -> Dictionary:
    def varied(*arguments: Any, **options: Any) -> Any:
        return search(*arguments, **options | {"normalize": normalize})

    def prepare() -> Callable[[], Dictionary]:
        earlier, chosen = layer_before(name), books(name).fitted
        return patch.object(turning, "search", varied)(lambda: lens(name, chosen, earlier, steps))

    return timed_fit(f"{name}-lens-kaiser-{normalize}-{steps}", prepare)


def results(name: str) -> Iterator[list[Any]]:
    def over_counts(found: dict[int, Any]) -> list[Any]:
        return [np.mean(one, axis=0) for one in zip(*found.values(), strict=True)]

    reviews = other_text(name, "uci_sentiment/imdb_labelled.txt")
    default = over_counts(probed(name, fitted(name, "lens"), FOR_DEFAULTS))
    for normalize in (True, False):
        for steps in (5, 10, 20, 60):
            found = variant(name, normalize, steps)
            probes = probed(name, found, FOR_DEFAULTS)
            yield [
                "on" if normalize else "off",
                int(found.steps),
                f"{found.seconds:.1f}",
                *(f"{x:.1f}" for x in np.quantile(kurtosis(found, reviews), [0.5, 0.25])),
                *map(with_interval, probes.values()),
                difference(over_counts(probes), default),
            ]
