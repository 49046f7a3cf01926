"""What an axis is called."""

from collections.abc import Sequence

from varilens.core.visible import visible
from varilens.report.parts import Names
from varilens.studies.explain.findings import ExplainedLayer


def with_names(labels: Sequence[str], fingerprint: str, names: Names) -> tuple[str, ...]:
    """A user's name takes the place of a label."""
    if not names:
        return tuple(labels)
    return tuple(visible(names.get((fingerprint, n), label)) for n, label in enumerate(labels))


def caption(read: ExplainedLayer, axis: int) -> str:
    return f"{read.labels[axis]} (noise)".lstrip() if read.noise[axis] else read.labels[axis]
