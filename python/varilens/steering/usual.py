"""Defaults that depend on the rule.

Release 1 gave every rule the strength 1 and all positions. These two objects still equal those,
but can be told from the same values when a caller gives them.
"""

from varilens.steering.positions import Positions


class _Strength(float): ...


class _Positions(str): ...


USUAL_STRENGTH: float = _Strength(1)
USUAL_POSITIONS: Positions = _Positions("all")  # type: ignore[assignment]


def strength_for(rule: str, asked: float) -> float:
    return 3.0 if asked is USUAL_STRENGTH and rule == "difference" else asked


def positions_for(rule: str, asked: Positions) -> Positions:
    if asked is not USUAL_POSITIONS:
        return asked
    return "last" if rule == "affine" else "all"
