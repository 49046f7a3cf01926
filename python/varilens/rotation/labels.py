"""The names of a DataFrame's rows and columns, and matching by them."""

from collections import Counter
from typing import Any, Literal

import numpy as np

from varilens.core.arrays import Indices, Matrix
from varilens.core.display import some
from varilens.core.errors import InputError

Labels = tuple[str, ...] | None


class LabelledArray(np.ndarray[Any, Any]):
    """An array with a DataFrame's `index` and `columns`. Arrays made from it have neither."""

    index: Labels = None
    columns: Labels = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # Otherwise a sum or a maximum would be an array of no dimensions, and not a number.
        return array[()] if array.ndim == 0 else super().__array_wrap__(array, context)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def labelled(matrix: Matrix, index: Labels, columns: Labels = None) -> Matrix:
    if index is None and columns is None:
        return matrix
    array = matrix.view(LabelledArray)
    array.index, array.columns = index, columns
    return array


def labels_of(frame: Any, axis: Literal["index", "columns"]) -> Labels:
    """The row or column names of anything that has them as a DataFrame does."""
    labels = getattr(frame, axis, None) if hasattr(frame, "columns") else None
    return None if labels is None else tuple(map(str, labels))


def unless_default(labels: Labels) -> Labels:
    """None for 0, 1, 2 and so on, which pandas gives to what has no names."""
    return None if labels is None or _counts_from(0, labels) else labels


def order_by_label(given: Labels, wanted: Labels, what: str, reference: str) -> Indices | slice:
    """The index that puts `given` in the order of `wanted`. Without labels, order is kept.

    `what` and `reference` name the two in an error, such as "the target's rows".
    """
    if given is None or wanted is None or given == wanted or _counts_from(0, given):
        return slice(None)
    missing, extra = _absent(wanted, given), _absent(given, wanted)
    cure = "correct the labels, or give the numbers alone to match by position"
    if missing or extra:
        # Counting from 1 is what R writes for rows that have no names.
        if _counts_from(0, wanted) or _counts_from(1, wanted) or _counts_from(1, given):
            return slice(None)
        causes = [f"lack {_some(missing)}"] if missing else []
        causes += [f"have {_some(extra)} besides"] if extra else []
        raise InputError(f"{what} do not match {reference}: they {' and '.join(causes)}; {cure}")
    repeated = [label for label, n in (Counter(given) | Counter(wanted)).items() if n > 1]
    if repeated:
        raise InputError(
            f"{what} cannot be matched to {reference}, as labels are repeated: "
            f"{_some(repeated)}; {cure}"
        )
    place = {label: n for n, label in enumerate(given)}
    return np.array([place[label] for label in wanted])


def _counts_from(first: int, labels: tuple[str, ...]) -> bool:
    return all(label == str(n) for n, label in enumerate(labels, first))


def _absent(labels: tuple[str, ...], among: tuple[str, ...]) -> list[str]:
    present = set(among)
    return [label for label in labels if label not in present]


def _some(labels: list[str]) -> str:
    return some(list(map(repr, labels)))
