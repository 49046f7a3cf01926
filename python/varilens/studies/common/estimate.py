"""A figure with its interval."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A `value`, with its 95% interval from `low` to `high`."""

    value: float
    low: float
    high: float
