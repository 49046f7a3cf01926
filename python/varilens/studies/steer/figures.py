"""The figure of what steering costs."""

from collections.abc import Sequence
from typing import Any

from varilens.report.style import BLUE, MUTED, panels


def fluency(strengths: Sequence[float], perplexities: Sequence[float], plain: float) -> Any:
    figure, (plot,) = panels(1, height=2.6)
    plot.plot(strengths, perplexities, "o-", color=BLUE, label="steered")
    plot.axhline(plain, color=MUTED, linestyle="--", label="plain")
    plot.set(xlabel="Strength", ylabel="Perplexity under the plain model", xticks=strengths)
    plot.set_ylim(0, 1.1 * max(plain, *perplexities))
    plot.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure
