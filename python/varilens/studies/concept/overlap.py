"""Several concepts in the oblique basis that their arrows span."""

import numpy as np

from varilens.core.arrays import Matrix, unit_rows
from varilens.core.basis import Basis
from varilens.core.errors import InputError
from varilens.studies.common.folds import FOLDS, Design, arrows
from varilens.studies.concept.findings import Overlap
from varilens.studies.concept.separation import cohens_d


def analyse_overlap(concepts: dict[str, tuple[Matrix, Design]], seed: int) -> Overlap:
    data = list(concepts.values())
    whole = unit_rows(np.array([arrows(design.positive, rows) for rows, design in data]))
    if np.linalg.matrix_rank(whole, 1e-6) < len(whole):
        raise InputError("two of the concepts have the same arrow; are they the same examples?")
    folds = [design.folds(np.random.default_rng(seed)) for _, design in data]
    pattern, structure = np.zeros((2, len(data), len(data)))
    for fold in range(FOLDS):
        trained = [
            arrows(d.positive[f != fold], x[f != fold])
            for (x, d), f in zip(data, folds, strict=True)
        ]
        axes = unit_rows(np.array(trained))
        for n, ((rows, design), own) in enumerate(zip(data, folds, strict=True)):
            held, positive = rows[own == fold], design.positive[own == fold]
            pattern[n] += cohens_d(held @ np.linalg.pinv(axes), positive) / FOLDS
            structure[n] += cohens_d(held @ axes.T, positive) / FOLDS
    basis = Basis.from_directions(dict(zip(concepts, whole, strict=True)))
    return Overlap(basis, whole @ whole.T, pattern, structure)
