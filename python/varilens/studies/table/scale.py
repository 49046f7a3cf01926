"""A table's axes as a frame. They hold in every layer, but each layer has its own scale."""

import numpy as np

from varilens.core.arrays import Vector
from varilens.core.basis import to_trained
from varilens.core.errors import InputError
from varilens.core.frames import Frame, scaled_frame
from varilens.core.notes import collecting_notes
from varilens.core.products import matmul
from varilens.models.model import Model
from varilens.readers.examples import read_examples
from varilens.studies.common.axes import needs_refit
from varilens.studies.table.findings import TableFindings
from varilens.studies.table.identity import is_of_table


def frame_in_table(found: TableFindings, layer: int) -> Frame:
    if found.row_mean is None or found.spread is None:
        raise needs_refit("table")
    return scaled_frame(found.row_mean, found.projection, found.spread, layer, None)


def scales_in_model(found: TableFindings, model: Model) -> dict[int, tuple[Vector, Vector]]:
    """Each layer's mean state and each axis's spread there, over the bundled sentences on tense."""
    if not is_of_table(found, to_trained(model.embeddings, model.basis)):
        raise InputError(
            f"these axes are of another table than that of {model.name}; "
            "run `varilens table` on this model"
        )
    with collecting_notes():  # these are not the user's input
        texts = [str(row.text) for row in read_examples("tense").rows]
    scales = {}
    for layer, rows in model.residuals(texts, range(model.layers + 1), "none").items():
        states = rows.trained().astype(np.float64)
        scales[layer] = states.mean(axis=0), matmul(states, found.projection).std(axis=0)
    return scales
