"""One look for every figure, in Okabe and Ito's colour-blind-safe colours."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

INK, MUTED, BLUE, ORANGE, GREEN = "#1c2128", "#7d8590", "#0072b2", "#d55e00", "#009e73"
# In a page, these follow its light or dark theme.
THEMED = {INK: "var(--ink)", MUTED: "var(--muted)", BLUE: "var(--blue)", ORANGE: "var(--orange)"}

_STYLE: Any = {
    "text.parse_math": False,  # a token such as $x$ is text
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "varilens",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "savefig.dpi": 150,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}


# matplotlib's settings are global, so threads take turns. A fork waits for its turn too, or the
# child would inherit a lock that nobody releases.
_DRAWING = threading.RLock()
os.register_at_fork(
    before=_DRAWING.acquire, after_in_parent=_DRAWING.release, after_in_child=_DRAWING.release
)


@contextmanager
def styled() -> Iterator[None]:
    with _DRAWING:
        import matplotlib

        with matplotlib.rc_context(_STYLE):
            yield


def panels(columns: int, rows: int = 1, height: float = 3.2, **options: Any) -> tuple[Any, Any]:
    """A figure as wide as the page, and its axes in a flat list."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def log_scale(axes: Any, *which: str) -> None:
    """With plain numbers on the ticks, where matplotlib would use markup."""
    for name in which:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_formatter("{x:,g}")
    axes.minorticks_off()  # there would be dozens, and each is slow to draw
