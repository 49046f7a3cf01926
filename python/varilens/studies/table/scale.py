"""A table's axes hold in every layer, but each layer has its own mean and scale."""

import numpy as np

from varilens.axes.axes import other_table
from varilens.core.arrays import Vector
from varilens.core.basis import to_trained
from varilens.core.notes import collecting_notes
from varilens.core.products import matmul
from varilens.models.model import Model
from varilens.readers.examples import read_examples
from varilens.studies.table.findings import TableFindings
from varilens.studies.table.identity import is_of_table


def scales_in_model(found: TableFindings, model: Model) -> dict[int, tuple[Vector, Vector]]:
    """Each layer's mean state and each axis's spread there, over the bundled sentences on tense."""
    if not is_of_table(found, to_trained(model.embeddings, model.basis)):
        raise other_table(model)
    with collecting_notes():  # these are not the user's input
        texts = [str(row.text) for row in read_examples("tense").rows]
    scales = {}
    for layer, rows in model.residuals(texts, range(model.layers + 1), "none").items():
        states = rows.trained().astype(np.float64)
        scales[layer] = states.mean(axis=0), matmul(states, found.projection).std(axis=0)
    return scales
