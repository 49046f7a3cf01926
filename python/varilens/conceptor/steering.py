"""The five steering rules. Each is an affine map of the stream, of low rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from varilens.conceptor.conceptor import Conceptor
from varilens.core.arrays import Matrix, Vector
from varilens.core.basis import Basis
from varilens.core.checks import one_of, real_number, whole_number
from varilens.core.errors import InputError
from varilens.core.products import matmul
from varilens.core.rows import Rows, as_rows, check_same_place

Rule = Literal["add", "amplify", "filter", "interpolate", "replace"]
Positions = Literal["all", "new"]
RULES: tuple[Rule, ...] = get_args(Rule)
POSITIONS: tuple[Positions, ...] = get_args(Positions)


@dataclass(frozen=True, eq=False)
class Steer:
    """A change to the stream h at one layer; give a list of them to steer several.

    With C a conceptor, c its centre, u an arrow and t the strength, the rules are
    "add": h + tu; "amplify": h + t(h − c)C; "filter": c + (h − c)C at t = 1, and that share of
    the way there otherwise; "interpolate": (1 − t)h + thC; "replace": thC.

    Args:
        rule: One of those five.
        by: A conceptor, or for "add" an arrow of length d. A plain vector is in the trained
            coordinates.
        strength: t.
        layer: By default, the one that `by` was taken from.
        positions: "all", or "new" for the generated tokens only.
        keep_first: With "all", steer position 0 too.

    Example:
        >>> model = vl.load_model("gpt2")
        >>> rows = model.residuals(["What a fine day.", "I loved it.", "Well done."], 2)
        >>> steer = vl.Steer("amplify", vl.Conceptor.fit(rows), strength=0.5)
        >>> steer.layer
        2
        >>> text = model.generate("The film was", steer=steer)
    """

    rule: Rule
    by: Conceptor | Rows | ArrayLike
    strength: float = 1.0
    layer: int | None = None
    positions: Positions = "all"
    keep_first: bool = False

    def __post_init__(self) -> None:
        one_of(self.rule, "rule", RULES)
        one_of(self.positions, "positions", POSITIONS)
        real_number(self.strength, "strength", -1e6, 1e6)
        needs_conceptor = self.rule != "add"
        if isinstance(self.by, Conceptor) != needs_conceptor:
            raise InputError('the rule "add" takes an arrow, and the others take a conceptor')
        source = self.by if isinstance(self.by, Conceptor) else as_rows(self.by)
        if isinstance(source, Rows) and len(source) != 1:
            raise InputError(f"an arrow is one row, not {len(source)}")
        layer = source.layer if self.layer is None else self.layer
        if layer is None:
            raise InputError("say which layer to steer: the conceptor or arrow does not know")
        object.__setattr__(self, "by", source)
        object.__setattr__(self, "layer", whole_number(layer, "layer", 0, 1000))


class Change(NamedTuple):
    """h ↦ keep·h + h @ read @ write + shift."""

    keep: float
    read: Matrix
    write: Matrix
    shift: Vector
    new_only: bool
    keep_first: bool

    def apply(self, rows: Matrix) -> Matrix:
        return self.keep * rows + matmul(matmul(rows, self.read), self.write) + self.shift

    def first_position(self, prompt_lengths: Any) -> Any:
        """Where steering starts, for prompts of one length or of an array of lengths."""
        if self.new_only:
            return prompt_lengths
        return 0 if self.keep_first else 1


def edits_of(
    steers: Sequence[Steer], basis: Basis | None, model: str | None, width: int, dtype: DTypeLike
) -> dict[int, list[Change]]:
    """Each layer's changes, carried into the coordinates of the model that they will steer."""
    changes: dict[int, list[Change]] = {}
    for steer in steers:
        if not isinstance(steer, Steer):
            raise InputError(f"steer takes Steer objects, not {type(steer).__name__}")
        check_same_place(steer.by, Rows(np.zeros(0), model=model), layers=False)
        keep, directions, weights, shift = _in_trained_coordinates(steer)
        if len(shift) != width:
            raise InputError(f"the steering has width {len(shift)} and the model has {width}")
        read, write = directions.T, weights[:, None] * directions
        if basis is not None:
            read, write, shift = basis.carry_read(read), write @ basis.matrix, shift @ basis.matrix
        read, write = (np.asfortranarray(matrix, dtype) for matrix in (read, write))
        changes.setdefault(steer.layer or 0, []).append(
            Change(
                keep, read, write, shift.astype(dtype), steer.positions == "new", steer.keep_first
            )
        )
    return changes


def _in_trained_coordinates(steer: Steer) -> tuple[float, Matrix, Vector, Vector]:
    """The rule as h ↦ keep·h + h @ directionsᵀ @ diag(weights) @ directions + shift.

    Returns keep, directions (k × d), weights (k) and shift (d).
    """
    t, by = float(steer.strength), steer.by
    if not isinstance(by, Conceptor):
        arrow = as_rows(by).trained()[0]
        return 1.0, np.zeros((0, len(arrow))), np.zeros(0), t * arrow
    spectrum, centre = by.spectrum, by.trained_center
    keep, shift = {
        "amplify": (1.0, -t * spectrum.apply(centre)),
        "filter": (1 - t, t * (centre - spectrum.apply(centre))),
        "interpolate": (1 - t, np.zeros_like(centre)),
        "replace": (0.0, np.zeros_like(centre)),
    }[steer.rule]
    # Every rule adds t·hC. The part of C that is `rest` times the identity joins `keep`.
    weights = t * (spectrum.gains - spectrum.rest)
    return keep + t * spectrum.rest, spectrum.directions, weights, shift
