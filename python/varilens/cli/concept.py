from typing import Any

import click

import varilens as vl
from varilens.cli import flags, running


@click.command("concept")
@click.argument("model")
@flags.examples
@click.option(
    "--beside", multiple=True, metavar="FILE", help="Another concept's examples; may be repeated."
)
@click.option("--layers", type=flags.Numbers(whole=True), help="Such as 2,5,8-12.  [default: all]")
@click.option(
    "--focus", type=int, help="The layer to read closely.  [default: the recommended one]"
)
@click.option("--shuffles", default=500)
@click.option(
    "--within-pairs/--free-shuffles", default=True, help="How to shuffle paired examples."
)
@click.option(
    "--equal-sizes/--all-examples", default=True, help="How to fit conceptors that are compared."
)
@flags.options(flags.chat, flags.model, flags.cluster, flags.corpus, flags.names, flags.output)
def command(model: str, **arguments: Any) -> None:
    """Find which layer holds a concept, and what its conceptor keeps.

    Without --examples, the concept is the bundled sentiment.
    """
    running.run(vl.study_concept, model, running.default_folder("concept", model), arguments)
