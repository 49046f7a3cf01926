"""A solution as text, laid out as R prints loadings."""

from collections.abc import Sequence

import numpy as np

from varilens.core.arrays import Matrix, Vector
from varilens.core.display import visible

_MAX_ROWS, _MAX_COLUMNS = 200, 16


def loadings_table(
    loadings: Matrix,
    transform: Matrix,
    *,
    variance: Vector,
    phi: Matrix | None,
    row_names: Sequence[str] | None,
    factor_names: Sequence[str],
    cutoff: float,
) -> str:
    """The pattern, each factor's variance, and Φ if it is given. A large table is cut short."""
    rows, columns = loadings.shape
    factors = factor_names[:_MAX_COLUMNS]
    names = row_names or [str(i) for i in range(min(rows, _MAX_ROWS))]
    pattern = loadings[:_MAX_ROWS] @ transform[:, :_MAX_COLUMNS]
    shares = variance / rows
    parts = [
        _grid("Loadings:", names[:_MAX_ROWS], factors, pattern, cutoff),
        _grid(
            "Variance explained:",
            ["SS loadings", "Proportion Var", "Cumulative Var"],
            factors,
            np.array([variance, shares, shares.cumsum()])[:, :_MAX_COLUMNS],
        ),
    ]
    if phi is not None:
        phi = phi[:_MAX_COLUMNS, :_MAX_COLUMNS]
        parts.append(_grid("Factor correlations:", factors, factors, phi))
    if pattern.shape != (rows, columns):
        parts.append(
            f"Showing {len(pattern)} of {rows:,} rows, {len(factors)} of {columns} factors."
        )
    return "\n\n".join(parts)


def _grid(
    title: str, rows: Sequence[str], columns: Sequence[str], values: Matrix, cutoff: float = 0
) -> str:
    cells = [["", *map(visible, columns)]] + [
        [visible(name), *("" if abs(value) < cutoff else f"{value:z.3f}" for value in row)]
        for name, row in zip(rows, values, strict=True)
    ]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = (
        " ".join([name.ljust(first), *map(str.rjust, row, [max(6, w) for w in widths])]).rstrip()
        for name, *row in cells
    )
    return "\n".join([title, *lines])
