"""The figure of what steering costs."""

from collections.abc import Sequence
from typing import Any

from varilens.report.style import BLUE, MUTED, panels


def fluency(strengths: Sequence[float], perplexities: Sequence[float], plain: float) -> Any:
    figure, (plot,) = panels(1, height=2.6)
    plot.plot(strengths, perplexities, "o-", color=BLUE, label="steered")
    plot.axhline(plain, color=MUTED, linestyle="--", label="plain")
    plot.set(xlabel="Strength", ylabel="Perplexity under the plain model", xticks=strengths)
    plot.set_ylim(bottom=0)
    plot.legend(loc="upper left")
    return figure
