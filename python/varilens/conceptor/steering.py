"""The steering rules. Each is an affine map of the stream, of low rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from varilens.conceptor.conceptor import Conceptor
from varilens.core.arrays import Matrix, Vector, reciprocal
from varilens.core.basis import Basis
from varilens.core.checks import one_of, real_number, whole_number
from varilens.core.errors import InputError
from varilens.core.frames import Axis, check_owner
from varilens.core.products import matmul
from varilens.core.rows import Rows, as_rows, check_same_place

Rule = Literal["add", "amplify", "filter", "interpolate", "replace", "ablate", "clamp"]
AxisRule = Literal["ablate", "clamp", "add"]
Positions = Literal["all", "new"]
RULES: tuple[Rule, ...] = get_args(Rule)
AXIS_RULES: tuple[AxisRule, ...] = get_args(AxisRule)
POSITIONS: tuple[Positions, ...] = get_args(Positions)


@dataclass(frozen=True, eq=False)
class Steer:
    """A change to the stream h at one layer; give a list of them to steer several.

    With C a conceptor, c its centre, u an arrow and t the strength, the rules are
    "add": h + tu; "amplify": h + t(h − c)C; "filter": c + (h − c)C at t = 1, and that share of
    the way there otherwise; "interpolate": (1 − t)h + thC; "replace": thC.
    "ablate" removes a share t of the part of h along u, and "clamp" makes that part tu.
    For these on an axis of a lens, table or layer, use that study's `steer`.

    Args:
        rule: One of those.
        by: A conceptor, or for "add", "ablate" and "clamp" an arrow of length d. A plain vector is
            in the trained coordinates.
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
    by: Conceptor | Rows | Axis | ArrayLike
    strength: float = 1.0
    layer: int | None = None
    positions: Positions = "all"
    keep_first: bool = False

    def __post_init__(self) -> None:
        one_of(self.rule, "rule", RULES)
        one_of(self.positions, "positions", POSITIONS)
        real_number(self.strength, "strength", -1e6, 1e6)
        takes_arrow = self.rule in AXIS_RULES
        if isinstance(self.by, Conceptor) == takes_arrow:
            raise InputError(
                f'the rule "{self.rule}" takes {"an arrow" if takes_arrow else "a conceptor"}'
            )
        source = self.by if isinstance(self.by, Conceptor | Axis) else as_rows(self.by)
        if isinstance(source, Rows) and len(source) != 1:
            raise InputError(f"an arrow is one row, not {len(source)}")
        layer = source.layer if self.layer is None else self.layer
        if layer is None:
            raise InputError("say which layer to steer: the conceptor or arrow does not know")
        if isinstance(source, Axis) and layer != source.layer:
            raise InputError(f"{source} cannot steer layer {layer}; ask its study for that layer's")
        if self.rule != "add" and isinstance(source, Rows) and not source.values.any():
            raise InputError(f"an arrow of zeros has no direction to {self.rule}")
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
        if isinstance(steer.by, Axis):
            check_owner(steer.by, model, basis, width)
        check_same_place(steer.by, Rows(np.zeros(0), model=model), layers=False)
        keep, read, write, shift = _in_trained_coordinates(steer)
        if len(shift) != width:
            raise InputError(f"the steering has width {len(shift)} and the model has {width}")
        if basis is not None:
            read, write, shift = basis.carry_read(read), write @ basis.matrix, shift @ basis.matrix
        read, write = (np.asfortranarray(matrix, dtype) for matrix in (read, write))
        changes.setdefault(steer.layer or 0, []).append(
            Change(
                keep, read, write, shift.astype(dtype), steer.positions == "new", steer.keep_first
            )
        )
    return changes


def _in_trained_coordinates(steer: Steer) -> tuple[float, Matrix, Matrix, Vector]:
    """The rule as a `Change`'s keep, read (d × k), write (k × d) and shift (d)."""
    t, by = float(steer.strength), steer.by
    if isinstance(by, Axis):
        return _along(steer.rule, t, by.direction, by.reader, float(by.mean @ by.reader))
    if not isinstance(by, Conceptor):
        arrow = as_rows(by).trained()[0].astype(np.float64)
        return _along(steer.rule, t, arrow, arrow * reciprocal(arrow @ arrow), 0)
    spectrum, centre = by.spectrum, by.trained_center
    keep, shift = {
        "amplify": (1.0, -t * spectrum.apply(centre)),
        "filter": (1 - t, t * (centre - spectrum.apply(centre))),
        "interpolate": (1 - t, np.zeros_like(centre)),
        "replace": (0.0, np.zeros_like(centre)),
    }[steer.rule]
    # Every rule adds t·hC. The part of C that is `rest` times the identity joins `keep`.
    weights = t * (spectrum.gains - spectrum.rest)
    directions = spectrum.directions
    return keep + t * spectrum.rest, directions.T, weights[:, None] * directions, shift


def _along(
    rule: Rule, t: float, direction: Vector, reader: Vector, centre: float
) -> tuple[float, Matrix, Matrix, Vector]:
    """A rule for one direction, on which a state scores h @ reader − centre."""
    if rule == "add":
        return 1.0, np.zeros((len(reader), 0)), np.zeros((0, len(reader))), t * direction
    share, target = (t, 0.0) if rule == "ablate" else (1.0, t)
    return 1.0, reader[:, None], -share * direction[None], share * (centre + target) * direction
