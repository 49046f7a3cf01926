"""The random control of any steering: the same lengths and gains, in other directions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from varilens.conceptor.conceptor import Conceptor
from varilens.conceptor.erasure import Eraser
from varilens.core.arrays import Matrix
from varilens.core.basis import Basis
from varilens.steering.axis import Axis
from varilens.steering.steer import Steer, trained_map


def turned_at_random(steers: Sequence[Steer], seed: int) -> list[Steer]:
    """Centres and means stay where they are, so that only the directions are tested."""
    turn = _random_turn(len(trained_map(steers[0]).shift), seed)
    return [replace(steer, by=_turned(steer.by, turn)) for steer in steers]


@lru_cache(maxsize=1)
def _random_turn(width: int, seed: int) -> Matrix:
    return Basis.random(width, seed=seed).matrix


def _turned(by: Any, turn: Matrix) -> Any:
    match by:
        case (Conceptor(), Conceptor()):
            return _turned(by[0], turn), _turned(by[1], turn)
        case (Conceptor(), source):
            return _turned(by[0], turn), source
        case Conceptor(spectrum=spectrum):
            return replace(by, spectrum=replace(spectrum, directions=spectrum.directions @ turn))
        case Axis():
            return replace(by, reader=by.reader @ turn, direction=by.direction @ turn)
        case Eraser():
            return replace(by, read=turn.T @ by.read, write=by.write @ turn)
    return replace(by, values=by.trained() @ turn, basis=None)
