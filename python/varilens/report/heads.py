"""Measured heads and MLPs, as a table and for a terminal."""

from collections.abc import Sequence
from operator import attrgetter

from varilens.causes.comparison import Part
from varilens.report.parts import Table

DIRECT = "The direct path leaves out what later blocks do with it, or do to make up for its loss."
_IN_A_LINE = 6


def parts_table(parts: Sequence[Part]) -> Table:
    rows = [[part.name, part.measured, part.estimate, part.direct] for part in parts]
    return Table(["part", "measured", "estimate", "direct"], rows)


def parts_lines(parts: Sequence[Part]) -> str:
    lines = []
    for title, field in (("Measured", "measured"), ("By the direct path", "direct")):
        effects = map(attrgetter("name", field), parts)
        largest = sorted(effects, key=lambda pair: -abs(pair[1]))[:_IN_A_LINE]
        lines.append(f"{title}: " + ", ".join(f"{name} {x:+z.2f}" for name, x in largest))
    return "\n".join(lines) if parts else ""
