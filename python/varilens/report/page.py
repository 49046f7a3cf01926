"""A report as one HTML file that needs nothing else."""

import io
import json
import re
import warnings
from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from varilens.core.visible import visible
from varilens.report.parts import Bar, Link, Report, shown
from varilens.report.style import THEMED, styled


def render(report: Report, provenance: dict[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader("varilens.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(shown=lambda cell: visible(shown(cell)), svg=_svg, visible=visible)
    environment.tests.update(link=lambda c: isinstance(c, Link), bar=lambda c: isinstance(c, Bar))
    data = json.dumps(report.explorer(), separators=(",", ":")) if report.explorer else ""
    # With no "<" left in it, no token can end the script element.
    explorer = Markup(data.replace("<", "\\u003c"))
    template = environment.get_template("page.html")
    return template.render(report=report, provenance=provenance, explorer=explorer)


def _svg(draw: Callable[[], Any]) -> Markup:
    buffer = io.StringIO()
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # text stays text: the browser's fonts draw it
        draw().savefig(
            buffer,
            format="svg",
            transparent=True,
            metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")),
        )
    svg = buffer.getvalue()
    svg = re.sub(r"<style.*?</style>", "", svg[svg.index("<svg") :], count=1, flags=re.DOTALL)
    return Markup(re.sub(r"<[^>]*>", _themed, svg))


def _themed(tag: re.Match[str]) -> str:
    return re.sub(r"#[0-9a-f]{6}\b", lambda colour: THEMED.get(colour[0], colour[0]), tag[0])
