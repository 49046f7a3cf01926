from typing import Any

import click

import varilens as vl
from varilens.cli import flags, running


@click.command("layer")
@click.argument("model")
@click.option("--layer", type=int, help="The state after this many blocks.")
@click.option("--row-tokens", metavar="FILE", help="If MODEL is a .npy file of rows: their tokens.")
@flags.options(
    flags.model, flags.cluster, flags.corpus, flags.rotation(), flags.names, flags.output
)
def command(model: str, **arguments: Any) -> None:
    """Find what a layer varies in, over your text."""
    if arguments["layer"] is None and arguments["row_tokens"] is None:
        raise vl.InputError("say which layer to read, such as --layer 8")
    folder = running.default_folder("layer", model)
    running.run(vl.study_layer, model, folder, flags.with_criterion(arguments))
