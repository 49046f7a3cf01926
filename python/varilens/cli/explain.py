from functools import partial
from typing import Any

import click

import varilens as vl
from varilens.cli import flags, running


@click.command("explain")
@click.argument("model")
@click.argument("text")
@click.option("--axes", metavar="DIR", required=True, help="A result of lens, layer or table.")
@click.option("--target", metavar="TOKEN", help="Split this token's logit, such as ' Paris'.")
@click.option("--versus", metavar="TOKEN", help="Split the gap between the target and this token.")
@click.option("--layer", type=int, help="To show and to split over.  [default: the last]")
@click.option("--axis", type=int, help="To colour the tokens by.  [default: the leading one]")
@click.option("--ablations", default=5, help="How many axes of an earlier layer to ablate.")
@flags.options(flags.chat, flags.model, flags.names, flags.output)
def command(model: str, seed: int, **arguments: Any) -> None:
    """Show which axes are active in a text, and which made a prediction."""
    # Nothing here is random. The names go into the result, so that the terminal shows them too.
    call = partial(vl.explain, names=arguments.pop("names"))
    running.run(call, model, running.default_folder("explain", model), arguments)
