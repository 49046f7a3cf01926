"""Progress bars, on standard error and only when asked for."""

import sys
from typing import Any


def progress_bar(label: str, total: float, show: bool) -> Any:
    from tqdm import tqdm

    return tqdm(
        desc=label,
        total=total,
        disable=not show,
        leave=False,
        delay=0.5,
        mininterval=0.2 if sys.stderr.isatty() else 5,
        miniters=0,
        bar_format="{desc} {percentage:3.0f}% |{bar:20}| {elapsed}, about {remaining} "
        "left{postfix}",
    )
