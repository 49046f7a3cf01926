"""An explanation as one HTML file that needs nothing else."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from varilens.core.visible import visible
from varilens.report.parts import Report


def render(report: Report, provenance: dict[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader("varilens.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(visible=visible)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("explain.html").render(report=report, provenance=provenance)
