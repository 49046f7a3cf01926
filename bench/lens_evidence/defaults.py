"""How rows are scaled, and the number of steps, on text that no other table is scored on."""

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
from varilens.axes import sparse_rotation

COLUMNS = [
    "Power of length",
    "Varimax steps",
    "Log-cosh steps",
    "CPU s",
    "Kurtosis",
    "Lower quartile",
    *(f"Probe, {count}" for count in COUNTS),
    "Mean probe, minus the default's",
]


# The power of a row's length that it is divided by, steps of varimax, and steps of log cosh.
VARIANTS = (
    (0.5, 20, 4),
    (0, 20, 4),
    (1, 20, 4),
    (0.5, 1, 4),
    (0.5, 60, 4),
    (0.5, 20, 0),
    (0.5, 20, 12),
)


def variant(name: str, power: float, steps: int, polishing: int) -> Dictionary:
    def prepare() -> Callable[[], Dictionary]:
        earlier, chosen = layer_before(name), books(name).fitted
        varied = patch.multiple(sparse_rotation, LENGTH_POWER=power, FASTICA_STEPS=polishing)
        return varied(lambda: lens(name, chosen, earlier, steps))

    return timed_fit(f"{name}-lens-power-{power}-{steps}-{polishing}", prepare)


def results(name: str) -> Iterator[list[Any]]:
    def over_counts(found: dict[int, Any]) -> list[Any]:
        return [np.mean(one, axis=0) for one in zip(*found.values(), strict=True)]

    reviews = other_text(name, "uci_sentiment/imdb_labelled.txt")
    default = over_counts(probed(name, fitted(name, "lens"), FOR_DEFAULTS))
    for power, steps, polishing in VARIANTS:
        found = variant(name, power, steps, polishing)
        probes = probed(name, found, FOR_DEFAULTS)
        yield [
            str(power),
            int(found.steps),
            polishing,
            f"{found.seconds:.1f}",
            *(f"{x:.1f}" for x in np.quantile(kurtosis(found, reviews), [0.5, 0.25])),
            *map(with_interval, probes.values()),
            difference(over_counts(probes), default),
        ]
