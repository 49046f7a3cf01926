"""The figure of how well the pairs match."""

from typing import Any

import numpy as np

from varilens.report.style import BLUE, INK, MUTED, ORANGE, panels
from varilens.studies.compare.findings import CompareFindings


def matches(found: CompareFindings) -> Any:
    figure, (plot,) = panels(1, height=3)
    sizes = np.sort(np.abs(found.first.correlation[found.first.partner >= 0]))[::-1]
    marker = "o" if len(sizes) <= 100 else None
    plot.plot(np.arange(1, len(sizes) + 1), sizes, color=BLUE, marker=marker, label="each pair")
    plot.axhline(found.threshold, color=INK, linewidth=0.8, label="shared from here")
    plot.axhline(found.rotated_null, color=ORANGE, linestyle="--", label="null: rotated axes")
    plot.axhline(found.shifted_null, color=MUTED, linestyle=":", label="null: other text")
    plot.set(xlabel="Pairs, best first", ylabel="Size of the correlation", ylim=(0, 1.02))
    plot.xaxis.get_major_locator().set_params(integer=True)
    plot.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure
