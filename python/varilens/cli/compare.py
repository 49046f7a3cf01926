from pathlib import Path
from typing import Any

import click

import varilens as vl
from varilens.cli import flags, running


@click.command("compare")
@click.argument("first")
@click.argument("second")
@click.option(
    "--layer",
    type=flags.Numbers(whole=True),
    help="One for both, or a pair such as 8,4.  [default: two thirds of the way up]",
)
@click.option(
    "--model",
    multiple=True,
    metavar="PATH",
    help="Once for both, or once for each.  [default: each result's own]",
)
@flags.options(flags.text, flags.backend, flags.output)
def command(first: str, **arguments: Any) -> None:
    """Find the axes that two results of lens, layer or table share."""
    name = f"{Path(first).name}-{Path(arguments['second']).name}".replace("varilens-", "")
    running.run(vl.compare, first, running.default_folder("compare", name), arguments)
