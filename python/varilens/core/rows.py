"""States of the residual stream that know their basis, model and layer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from varilens.core.arrays import (
    MarkedArray,
    Matrix,
    as_matrix,
)
from varilens.core.basis import Basis, compose, to_trained
from varilens.core.errors import InputError, warn
from varilens.core.linear import linear_operands, selects_whole_rows

# All but two that act on the array object itself, and not on its numbers.
_ARRAY_METHODS = {
    name for name, member in vars(np.ndarray).items() if callable(member) and name[0] != "_"
} - {"resize", "setflags"}
_IN_PLACE = ("ndarray.sort", "ndarray.partition")  # NumPy's functions of these names copy


@dataclass(frozen=True, eq=False, repr=False)
class Rows(NDArrayOperatorsMixin):
    """States of the residual stream that know their basis, model and layer.

    They act as an array. Whatever is linear in whole rows keeps what they know: selecting and
    joining rows, sums, differences, means and scaling. The result of arithmetic is both `Rows`
    and a NumPy array. Anything else, such as choosing columns, gives an array with no basis.

    Args:
        values: Rows × d, or a single row of length d.
        basis: The coordinates of `values`. None is those that the model was trained in.
        model: The fingerprint of the model that they came from, if known.
        layer: The layer that they came from, if known.
    """

    values: Matrix
    basis: Basis | None = None
    model: str | None = None
    layer: int | None = None
    _basis_lost = False  # they were in another basis until something not linear was done in place

    def __post_init__(self) -> None:
        vars(self)["values"] = _plain(self.values)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `values`."""
        return self.values.shape

    def trained(self) -> Matrix:
        """Carry the values back to the trained coordinates, where lengths are Euclidean.

        Returns:
            An array of the same shape.
        """
        _warn_if_basis_lost(self)
        return to_trained(self.values, self.basis)

    def in_basis(self, basis: Basis) -> "Rows":
        """Carry the rows to new coordinates.

        Args:
            basis: A change from their present coordinates.

        Returns:
            Rows of `values @ basis.matrix`, which know the whole change from the trained basis.
        """
        total = compose(self.basis, basis)
        return replace(self, values=basis.carry_rows(self.values), basis=total)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> "Rows | Matrix":
        values = self.values[_plain(index)]
        if selects_whole_rows(_plain(index), self.shape) and not self._basis_lost:
            return replace(self, values=values)
        return _without_basis(values, [self])

    def __setitem__(self, index: Any, values: Any) -> None:
        if isinstance(values, Rows) and selects_whole_rows(_plain(index), self.shape):
            _same_model([self, values])
            values = _carried(values, self.basis)
        self.values[_plain(index)] = _plain(values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"Rows have no attribute {name!r}")
        if name in ("T", "mT"):
            return _apply(name, attrgetter(name), self)
        if name in _ARRAY_METHODS:
            label = f"ndarray.{name}" if f"ndarray.{name}" in _IN_PLACE else name
            return partial(_apply, label, getattr(np.ndarray, name), self)
        return getattr(self.values, name)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Matrix:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: Any, /, *inputs: Any, **keywords: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return _apply(name, getattr(ufunc, method), *inputs, **keywords)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        result = _apply(function.__name__, function, *arguments, **keywords)
        if function in (np.concatenate, np.vstack) and isinstance(result, Rows):
            parts = list(arguments[0])
            if any(type(part) is Rows for part in parts) and len(set(map(_origin, parts))) > 1:
                raise InputError("rows of different bases, models or layers cannot be joined")
        return result

    def __repr__(self) -> str:
        return f"Rows(shape {self.shape}, layer {self.layer}, {self.basis or 'trained basis'})"


class RowArray(MarkedArray, Rows):  # type: ignore[misc]
    """`Rows` that are also a NumPy array, so that a result goes wherever an array does."""

    def __new__(
        cls,
        values: Matrix,
        basis: Basis | None = None,
        model: str | None = None,
        layer: int | None = None,
    ) -> Self:
        array = np.asarray(values).view(cls)
        vars(array).update(basis=basis, model=model, layer=layer)
        return array

    def __init__(self, *_: Any, **__: Any) -> None:
        """`__new__` has done it all."""

    def __array_finalize__(self, source: Any) -> None:
        # NumPy made this array by a route that we do not see, so it claims nothing.
        vars(self)["_basis_lost"] = _is_rebased(source)

    @property
    def values(self) -> Matrix:
        """The same memory, as a plain array."""
        return np.asarray(self)

    def __getattribute__(self, name: str) -> Any:
        if name in _ARRAY_METHODS or name in ("T", "mT"):
            return Rows.__getattr__(self, name)
        return super().__getattribute__(name)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Any:
        return self.copy()

    def __reduce__(self) -> Any:
        return RowArray, (self.values,), vars(self)

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state)

    def __str__(self) -> str:
        return str(self.values)

    __getitem__ = Rows.__getitem__  # type: ignore[assignment]
    __setitem__ = Rows.__setitem__
    __array_ufunc__ = Rows.__array_ufunc__  # type: ignore[assignment]
    __array_function__ = Rows.__array_function__  # type: ignore[assignment]


class _BasisLost(MarkedArray):
    """Numbers made from rebased rows, which must not pass for the trained coordinates."""

    _basis_lost = True

    def trained(self) -> Matrix:
        _warn_if_basis_lost(self)
        return np.asarray(self)


def _apply(name: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Call a NumPy function on plain arrays, and give its result what it is known to mean."""
    given = list(_leaves([*arguments, *keywords.values()]))
    operands = linear_operands(name, arguments, keywords)
    rows = [operand for operand in operands if isinstance(operand, Rows)]
    lost = any(getattr(operand, "_basis_lost", False) for operand in operands)
    if not rows or lost or not _same_model(rows):
        result = function(*_plain(arguments), **_plain(keywords))
        for target in _changed_in_place(name, arguments, keywords):
            lost = any(map(_is_rebased, given))
            vars(target).update(basis=None, model=None, layer=None, _basis_lost=lost)
        return _without_basis(result, given)

    first = rows[0]
    carried = {id(part): _carried(part, first.basis) for part in rows}
    result = function(*_plain(arguments, carried), **_plain(keywords))
    origin: dict[str, Any] = {
        "basis": first.basis,
        "model": next((part.model for part in rows if part.model), None),
        "layer": first.layer if all(part.layer == first.layer for part in rows) else None,
    }
    for target in _changed_in_place(name, arguments, keywords):
        vars(target).update(origin, _basis_lost=False)

    def known(array: Any) -> Any:
        if np.shape(array)[-1:] != first.shape[-1:]:
            return _without_basis(array, given)
        return RowArray(array, **origin)

    if isinstance(result, tuple):  # an average, and the sum of its weights
        return known(result[0]), *result[1:]
    return list(map(known, result)) if isinstance(result, list) else known(result)


def _changed_in_place(name: str, arguments: Any, keywords: dict[str, Any]) -> list[Rows]:
    targets = arguments[:1] if name in _IN_PLACE else _leaves([keywords.get("out")])
    return [target for target in targets if isinstance(target, Rows)]


def _same_model(rows: Sequence[Rows]) -> bool:
    """Whether they may all come from one model. If not, it warns."""
    models = sorted({part.model for part in rows if part.model})
    if len(models) > 1:
        warn(
            f"rows of different models ({' and '.join(models)}) are combined number by number, "
            "though their coordinates may have nothing to do with each other; "
            "use .values if that is meant"
        )
    return len(models) <= 1


def _carried(rows: Rows, basis: Basis | None) -> Matrix:
    if (rows.basis and rows.basis.fingerprint) == (basis and basis.fingerprint):
        return rows.values
    return basis.carry_rows(rows.trained()) if basis else rows.trained()


def _is_rebased(value: Any) -> bool:
    has_basis = isinstance(value, Rows) and value.basis is not None
    return has_basis or getattr(value, "_basis_lost", False)


def _without_basis(result: Any, sources: Sequence[Any]) -> Any:
    has_numbers = type(result) is np.ndarray and result.ndim > 0 and result.dtype.kind == "f"
    return result.view(_BasisLost) if has_numbers and any(map(_is_rebased, sources)) else result


def _warn_if_basis_lost(rows: Any) -> None:
    if getattr(rows, "_basis_lost", False):
        warn(
            "these numbers come from rows of a rebased model by a step that is not linear in whole "
            "rows, so they lost their basis and are taken to be in the trained coordinates; say "
            "which they are in with Rows(values, basis), or start from rows.trained()"
        )


def _leaves(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from _leaves(value) if type(value) in (list, tuple) else [value]


def _plain(value: Any, carried: dict[int, Matrix] | None = None) -> Any:
    """The same with plain arrays for `Rows`. `carried` has other values for some, by their id."""
    if isinstance(value, dict):
        return {key: _plain(item, carried) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_plain(item, carried) for item in value)
    if isinstance(value, Rows):
        return (carried or {}).get(id(value), value.values)
    return np.asarray(value) if isinstance(value, _BasisLost) else value


def _origin(rows: Any) -> Sequence[Any]:
    if not isinstance(rows, Rows):
        return (None, None, None)
    return (rows.basis and rows.basis.fingerprint, rows.model, rows.layer)


def as_rows(rows: Any, basis: Basis | None = None) -> Rows:
    """Checked rows. A plain array is taken to be in `basis`."""
    if isinstance(rows, list | tuple) and any(map(_is_row, rows)):
        rows = np.stack(rows)
    if basis is None:
        _warn_if_basis_lost(rows)
    if not isinstance(rows, Rows) or rows._basis_lost:
        return Rows(_checked(_plain(rows)), basis)
    if basis is not None and basis.fingerprint != (rows.basis and rows.basis.fingerprint):
        raise InputError("these rows already know their basis, and it is not the one given")
    return Rows(_checked(rows.values), rows.basis, rows.model, rows.layer)


def _is_row(value: Any) -> bool:
    return isinstance(value, Rows | _BasisLost) and len(value.shape) == 1


def _checked(values: Any) -> Matrix:
    if hasattr(values, "detach"):  # a PyTorch tensor, on any device and of any precision
        values = values.detach().cpu().double().numpy()
    single = isinstance(values, np.ndarray) and values.ndim == 1
    return as_matrix(values[None] if single else values, "the rows")


def check_same_place(first: Any, second: Any, *, layers: bool) -> None:
    """Refuse to mix two things that are known to come from different models, or layers."""
    if first.model and second.model and first.model != second.model:
        raise InputError(
            f"these come from different models ({first.model} and {second.model}), "
            "whose coordinates have nothing to do with each other"
        )
    if layers and None not in (first.layer, second.layer) and first.layer != second.layer:
        raise InputError(f"rows of layers {first.layer} and {second.layer} cannot be pooled")
