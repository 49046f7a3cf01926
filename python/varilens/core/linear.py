"""Which NumPy operations are linear in whole rows, and so mean the same in every basis.

A row lies along the last axis. Whatever is not listed here is taken not to keep rows.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# These keep their first argument's rows whenever the result is as wide.
_REARRANGING = frozenset(
    {"copy", "negative", "positive", "zeros_like", "empty_like", "broadcast_to", "tile"}
    | {"reshape", "ravel", "flatten", "squeeze", "expand_dims", "atleast_1d", "atleast_2d"}
)
# These work along an axis: its place among the arguments, and its default.
_ALONG_AN_AXIS: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(["mean", "nanmean", "average", "sum", "nansum", "cumsum", "flip"], (1, None)),
    **dict.fromkeys(["take", "repeat", "delete", "roll", "append"], (2, None)),
    **dict.fromkeys(["add.reduce", "add.accumulate", "concatenate", "stack"], (1, 0)),
    **dict.fromkeys(["split", "array_split"], (2, 0)),
    "diff": (2, -1),
}


def linear_operands(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    """The arguments whose whole rows the function or method `name` combines linearly, if any."""
    match name, arguments:
        case _, [rows, *_] if name in _REARRANGING:
            by_column = "F" in [x for x in (*arguments, *keywords.values()) if isinstance(x, str)]
            return [] if by_column and name != "copy" else [rows]
        case "astype", [rows, *rest]:
            dtype = np.dtype(rest[0] if rest else keywords["dtype"])
            return [] if dtype.kind in "biu" else [rows]
        case "T" | "transpose", [rows, *_] if np.ndim(rows) == 1:
            return [rows]
        case "flipud", [rows] if np.ndim(rows) > 1:
            return [rows]
        case "add" | "subtract", [first, second]:
            return _terms(first, second)
        case "where", [condition, first, second] if _one_for_each_row(condition):
            return _terms(first, second)
        case "multiply" | "divide", [rows, weights] if _one_for_each_row(weights):
            return [rows]
        case "multiply", [weights, rows] if _one_for_each_row(weights):
            return [rows]
        case "matmul" | "dot", [_, rows] if np.ndim(rows) > 1:
            return [rows]
        case "einsum", [str(formula), *operands] if "->" in formula:
            inputs, output = formula.replace(" ", "").split("->")
            if output and inputs.count(output[-1]) == 1:
                pairs = zip(operands, inputs.split(","), strict=True)
                return [rows for rows, axes in pairs if axes.endswith(output[-1])]
        case "vstack", [parts]:
            return list(parts)
        case _, [_, *_] if name in _ALONG_AN_AXIS:
            return _along_an_axis(name, arguments, keywords)
    return []


def _along_an_axis(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    place, default = _ALONG_AN_AXIS[name]
    axis = arguments[place] if len(arguments) > place else keywords.get("axis", default)
    if name in ("concatenate", "stack"):
        parts = list(arguments[0])
    else:
        parts = list(arguments[:2] if name == "append" else arguments[:1])
    last = np.ndim(parts[0]) if name == "stack" else np.ndim(parts[0]) - 1
    return [] if axis is None or np.isin(axis, (-1, last)).any() else parts


def _one_for_each_row(weights: Any) -> bool:
    return np.shape(weights)[-1:] in ((), (1,))


def _terms(*terms: Any) -> list[Any]:
    """A number other than zero is no row: adding it means something else in each basis."""
    numbers = [term for term in terms if _one_for_each_row(term)]
    if any(np.any(number) for number in numbers):
        return []
    return [term for term in terms if not _one_for_each_row(term)]


def selects_whole_rows(index: Any, shape: tuple[int, ...]) -> bool:
    """Whether indexing an array of this shape leaves its last axis whole, in order and last."""
    parts = index if isinstance(index, tuple) else (index,)
    open_ended = any(part is Ellipsis for part in parts[:-1])
    if not open_ended and sum(map(_axes_indexed, parts)) < len(shape):
        return True
    last = parts[-1] if parts else None
    return isinstance(last, slice) and last.indices(shape[-1]) == (0, shape[-1], 1)


def _axes_indexed(part: Any) -> int:
    if part is None or part is Ellipsis:
        return 0
    array = np.asarray(part)
    return array.ndim if array.dtype == bool else 1
