"""What the page, the terminal and the tables pick out of an explanation."""

from typing import NamedTuple

import numpy as np

from varilens.studies.explain.findings import ExplainedLayer, ExplainFindings, Split

STRONGEST = 5  # axes for each token and layer
_LEAST_SCALE = 4  # standard deviations, so that an axis with only small scores looks pale


class Term(NamedTuple):
    """A term of the total: an axis, or with `axis` None a part of the rest."""

    axis: int | None
    label: str
    score: float | None
    contribution: float
    fall_if_ablated: float | None = None


def terms(why: ExplainFindings, split: Split, count: int) -> tuple[list[Term], list[Term]]:
    """The `count` largest axes, or all that were ablated; and the rest of the total."""
    read, adds = why.layers[why.layer], split.contributions
    order = np.argsort(-np.abs(adds), kind="stable")
    top, others = np.split(order, [max(count, len(split.ablations))])
    axes = [
        Term(j, read.caption(j), float(read.scores[-1, j]), float(adds[j]), split.ablations.get(j))
        for j in top.tolist()
    ]
    rest = {f"{len(others):,} other axes": float(adds[others].sum())} if len(others) else {}
    return axes, [Term(None, name, None, value) for name, value in (rest | split.parts).items()]


def full_colour(read: ExplainedLayer, axis: int) -> float:
    """The score that gets the deepest colour: the largest in size, leaving out outliers."""
    return float(np.abs(read.scores[~read.outliers, axis]).max(initial=_LEAST_SCALE))
