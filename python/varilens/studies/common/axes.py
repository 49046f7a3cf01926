"""What explaining, steering and comparing need of a study with axes."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from varilens.conceptor.positions import Positions
from varilens.conceptor.steering import AXIS_RULES, AxisRule, Steer
from varilens.core.arrays import Vector
from varilens.core.checks import one_of, real_number, whole_number
from varilens.core.errors import InputError, warn
from varilens.core.frames import Frame, check_owner
from varilens.models.model import Model
from varilens.report.parts import listed
from varilens.studies.common.study import Study


@dataclass(frozen=True, eq=False)
class LabelledAxes:
    frame: Frame
    labels: Sequence[str]  # safe to print; empty for an axis that is noise
    noise: Vector  # whether each axis is no better than chance
    fingerprint: str  # the key of users' names


class AxesStudy(Study):
    """A lens, a layer or a table."""

    _any_layer: ClassVar[bool] = False  # whether its axes read layers that they were not found at

    @property
    @abstractmethod
    def _layers(self) -> Sequence[int]:
        """Those that its axes were found at, rising."""

    @abstractmethod
    def _find_axes(self, layer: int, model: Model | None) -> LabelledAxes:
        """Refuses a layer that it has no axes for."""

    @cached_property
    def _found_axes(self) -> dict[tuple[int, str | None], LabelledAxes]:
        return {}

    def steer(
        self,
        axis: int,
        rule: AxisRule = "ablate",
        value: float | None = None,
        *,
        layer: int | None = None,
        model: Model | None = None,
        positions: Positions = "all",
        keep_first: bool = False,
    ) -> Steer:
        """Make a change to one axis, which leaves the score on every other as it was.

        Args:
            axis: Its number, from 0.
            rule: "ablate" sets it to its mean, "clamp" to `value`, and "add" adds `value`.
            value: In standard deviations from the mean. "ablate" takes none.
            layer: Needed if the study has several. A table's axes can steer any; by default 0.
            model: For a table, whose means and standard deviations are otherwise those of its own
                rows: measure them at that layer of this model instead.
            positions: As for `Steer`, and likewise `keep_first`.

        Returns:
            A `Steer`, for a model's `generate` or `logits`, or for `varilens.torch.steering`.

        Example:
            >>> model = vl.load_model("gpt2")
            >>> lens = vl.study_lens(model, layers=[1, 2], corpus="books", tokens=8000)
            >>> text = model.generate("I bought a", steer=lens.steer(4, "clamp", 6, layer=2))
        """
        one_of(rule, "rule", AXIS_RULES)
        if rule == "ablate" and value not in (None, 0):
            raise InputError(f'"ablate" sets the axis to its mean; for {value!r}, use "clamp"')
        if rule != "ablate" and value is None:
            raise InputError(f'"{rule}" needs a value, in standard deviations, such as 6')
        frame = axes_at(self, only_layer(self, "steer") if layer is None else layer, model).frame
        if self._any_layer and model is None and frame.layer > 0:
            warn(
                "the mean and standard deviation are the table's, and a later layer's are "
                f"often far larger; give model= to measure them at layer {frame.layer}"
            )
        number = whole_number(axis, "axis", 0, len(frame.directions) - 1)
        strength = 1.0 if rule == "ablate" else real_number(value, "value")
        return Steer(rule, frame.axis(number), strength, frame.layer, positions, keep_first)


def layers_of(study: AxesStudy) -> Sequence[int]:
    return study._layers


def only_layer(study: AxesStudy, purpose: str) -> int:
    """The layer that is meant when none is named. A study with several is refused."""
    if len(study._layers) > 1:
        raise InputError(f"say which layer to {purpose}: one of {listed(study._layers)}")
    return study._layers[0]


def reads_any_layer(study: AxesStudy) -> bool:
    return study._any_layer


def axes_at(study: AxesStudy, layer: int, model: Model | None = None) -> LabelledAxes:
    """With a model, refuse it if the axes are not its own. Asking again costs nothing."""
    layer = whole_number(layer, "layer", 0, 1000 if model is None else model.layers)
    key = layer, model.fingerprint if model and study._any_layer else None
    if key not in study._found_axes:
        study._found_axes[key] = study._find_axes(layer, model)
    axes = study._found_axes[key]
    if model is not None:
        check_owner(axes.frame, model.fingerprint, model.basis, model.width)
    return axes


def needs_refit(command: str) -> InputError:
    return InputError(
        "this result was saved by release 1, which did not keep its axes' standard deviations; "
        f"run `varilens {command}` again, with --start DIR to go on from the same axes"
    )
