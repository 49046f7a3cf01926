"""What explaining, steering and comparing need of a study with axes."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from varilens.core.arrays import Vector
from varilens.core.frames import Frame
from varilens.studies.common.study import Study


@dataclass(frozen=True, eq=False)
class LabelledAxes:
    frame: Frame
    labels: Sequence[str]  # safe to print; empty for an axis that is noise
    noise: Vector  # whether each axis is no better than chance
    fingerprint: str  # the key of users' names


class AxesStudy(Study):
    """A lens, a layer or a table."""

    @property
    @abstractmethod
    def _layers(self) -> Sequence[int]:
        """Those that its axes were found at, rising."""

    @abstractmethod
    def _axes_at(self, layer: int) -> LabelledAxes:
        """Refuses a layer that it has no axes for. Calling it again costs nothing."""


def layers_of(study: AxesStudy) -> Sequence[int]:
    return study._layers


def axes_at(study: AxesStudy, layer: int) -> LabelledAxes:
    return study._axes_at(layer)
