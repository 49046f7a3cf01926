"""What each steering rule is given, checked and fitted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from varilens.conceptor.classes import ClassMoments, contrasting_conceptors, moments_of
from varilens.conceptor.conceptor import Conceptor
from varilens.conceptor.erasure import Eraser, fit_eraser
from varilens.core.errors import InputError, warn
from varilens.core.rows import Rows, as_rows, check_same_place
from varilens.steering.axis import Axis

Operand = Conceptor | Rows | Axis | Eraser
Operands = Operand | tuple[Conceptor, Conceptor] | tuple[Conceptor, Rows]


def checked_operands(rule: str, by: Any) -> Operands:
    if rule == "difference":
        return _two_conceptors(*_pair(rule, by, "the class to steer toward, and the other"))
    if rule == "affine":
        target, source = _pair(rule, by, "the states to reach, and those to leave")
        return _conceptor_and_mean(target, source)
    if rule == "erase":
        return by if isinstance(by, Eraser) else fit_eraser(_classes(by))
    takes_arrow = rule in ("add", "ablate", "clamp")
    if isinstance(by, Conceptor) == takes_arrow or isinstance(by, Eraser):
        raise InputError(f'the rule "{rule}" takes {"an arrow" if takes_arrow else "a conceptor"}')
    if isinstance(by, Conceptor | Axis):
        return by
    arrow = as_rows(by)
    if len(arrow) != 1:
        raise InputError(f"an arrow is one row, not {len(arrow)}")
    if rule != "add" and not arrow.values.any():
        raise InputError(f"an arrow of zeros has no direction to {rule}")
    return arrow


def each_operand(by: Any) -> tuple[Operand, ...]:
    return by if isinstance(by, tuple) else (by,)


def _pair(rule: str, by: Any, meaning: str) -> Sequence[Any]:
    if not (isinstance(by, tuple | list) and len(by) == 2):
        raise InputError(f'the rule "{rule}" takes a pair, of conceptors or of rows: {meaning}')
    return by


def _two_conceptors(toward: Any, away: Any) -> tuple[Conceptor, Conceptor]:
    if not isinstance(toward, Conceptor) and not isinstance(away, Conceptor):
        return contrasting_conceptors(*_classes([toward, away]))
    if not (isinstance(toward, Conceptor) and isinstance(away, Conceptor)):
        raise InputError('the rule "difference" takes two conceptors or two sets of rows')
    _check_alike(toward, away, away.width)
    if toward.trained_center.any() or away.trained_center.any():
        warn(
            "a centred conceptor leaves out the mean, which is where a concept mostly lies; "
            'for "difference", give each class\'s rows, or fit with center=False'
        )
    return toward, away


def _conceptor_and_mean(target: Any, source: Any) -> tuple[Conceptor, Rows]:
    conceptor = target if isinstance(target, Conceptor) else Conceptor.fit(target)
    if isinstance(source, Conceptor):
        source = Rows(source.trained_center, None, source.model, source.layer)
    rows = as_rows(source)
    _check_alike(conceptor, rows, rows.shape[1])
    return conceptor, replace(rows, values=rows.values.mean(0, np.float64, keepdims=True))


def _check_alike(first: Conceptor, second: Conceptor | Rows, width: int) -> None:
    check_same_place(first, second, layers=False)
    if first.width != width:
        raise InputError(f"the two have different widths, {first.width} and {width}")


def _classes(by: Any) -> list[ClassMoments]:
    is_list = isinstance(by, tuple | list) and len(by) > 1
    if not is_list or any(isinstance(one, Conceptor) for one in by):
        raise InputError('the rule "erase" takes a list with the rows of each class, two or more')
    return [one if isinstance(one, ClassMoments) else moments_of(as_rows(one)) for one in by]
