"""Principal components of a table, three ways (section 3.1 of the paper)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from varilens.core.arrays import Matrix, Vector, as_matrix, reciprocal, row_blocks, unit_rows
from varilens.core.checks import one_of, whole_number
from varilens.core.errors import InputError
from varilens.core.memory import require_memory
from varilens.core.products import gram, matmul
from varilens.rotation.result import Rotation

MODES = ("full", "q", "r")


@dataclass(frozen=True, eq=False, repr=False)
class Extraction:
    """Unrotated loadings, ready for `rotate`.

    Attributes:
        loadings: Rows × factors, or in R-mode columns × factors.
        eigenvalues: All of them, largest first.
        projection: Columns × factors. It takes a prepared row to its place on the components.
        mean: What R-mode subtracts from each column; zero otherwise.
    """

    mode: str
    loadings: Matrix
    eigenvalues: Vector
    projection: Matrix
    mean: Vector

    def axes(self, rotation: Rotation) -> Matrix:
        """Columns × factors: what takes a prepared row to its place on the rotated factors."""
        transform = rotation.transform
        return self.projection @ (np.linalg.inv(transform).T if self.mode == "r" else transform)

    def project(self, rows: ArrayLike, rotation: Rotation) -> Matrix:
        """Place any rows on the rotated factors: pattern loadings, or R-mode's factor scores."""
        matrix = as_matrix(rows, "the rows")
        if matrix.shape[1] != len(self.mean):
            raise InputError(f"the rows have width {matrix.shape[1]}, not {len(self.mean)}")
        return matmul(_prepared(matrix, self.mode, self.mean), self.axes(rotation))

    def scores(self, table: ArrayLike, rotation: Rotation) -> Matrix:
        """The observations' factor scores, with unit variance and correlations Φ.

        In R-mode the observations are the table's rows; otherwise they are its columns.
        """
        if self.mode == "r":
            return self.project(table, rotation)
        return np.sqrt(len(self.mean)) * self.projection @ np.linalg.inv(rotation.transform).T


def extract(table: ArrayLike, mode: str = "q", factors: int | None = None) -> Extraction:
    """Turn a table into loadings.

    Args:
        mode: "q" correlates the rows, and "r" the columns, keeping `factors` components (30 by
            default). "full" scales the rows to unit length and keeps every column.
    """
    return extract_in_place(as_matrix(table, "the table"), mode, factors, spare_table=False)


def extract_in_place(
    table: Matrix, mode: str, factors: int | None, spare_table: bool
) -> Extraction:
    """As `extract`. With `spare_table`, a full rotation's loadings overwrite the table."""
    one_of(mode, "mode", MODES)
    rows, width = table.shape
    require_memory(
        48 * width**2 + (mode == "full" and not spare_table) * table.nbytes, "extraction"
    )
    mean = table.mean(axis=0, dtype=np.float64) if mode == "r" else np.zeros(width)
    if mode == "full":
        if factors not in (None, width):
            raise InputError(f"a full rotation keeps all {width} columns; use mode q for {factors}")
        loadings = unit_rows(table, out=table if spare_table else None)
        spectrum = np.linalg.eigvalsh(gram(loadings))[::-1].copy()
        return Extraction(mode, loadings, spectrum, np.eye(width), mean)

    blocks = list(row_blocks(rows, width))
    products = np.zeros((width, width))
    for block in blocks:
        products += gram(_prepared(table[block], mode, mean))
    scale = reciprocal(np.sqrt(np.diag(products))) if mode == "r" else np.ones(width)
    values, vectors = principal_axes(products * scale * scale[:, None])
    rank = int((values > 1e-12 * values[0]).sum())
    if rank == 0:
        raise InputError("the table does not vary, so it has no components")
    factors = whole_number(min(30, rank) if factors is None else factors, "factors", 1, rank)
    kept, lengths = vectors[:, :factors].copy(), np.sqrt(values[:factors])
    if mode == "r":
        weights = np.sqrt(rows) * scale[:, None] * kept / lengths
        return Extraction(mode, kept * lengths, values, weights, mean)
    loadings = np.vstack([matmul(_prepared(table[block], mode, mean), kept) for block in blocks])
    return Extraction(mode, loadings, values, kept, mean)


def principal_axes(products: Matrix) -> tuple[Vector, Matrix]:
    """Eigenvalues, largest first, and their columns, each with its largest entry positive."""
    values, vectors = np.linalg.eigh(products)
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
    return np.maximum(values[::-1], 0), np.ascontiguousarray((vectors * signs)[:, ::-1])


def _prepared(rows: Matrix, mode: str, mean: Vector) -> Matrix:
    centred = rows - (rows.mean(axis=1, keepdims=True, dtype=np.float64) if mode == "q" else mean)
    return centred if mode == "r" else unit_rows(centred, out=centred)
