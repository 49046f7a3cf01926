from typing import Any

import click

import varilens as vl
from varilens.cli import common


@click.command("layer")
@click.argument("model")
@click.option("--layer", type=int, help="The state after this many blocks.")
@click.option("--row-tokens", metavar="FILE", help="If MODEL is a .npy file of rows: their tokens.")
@common.options(common.corpus, common.rotation, common.names, common.output)
def command(model: str, **arguments: Any) -> None:
    """Find what a layer varies in, over your text."""
    if arguments["layer"] is None and arguments["row_tokens"] is None:
        raise vl.InputError("say which layer to read, such as --layer 8")
    folder = common.default_folder("layer", model)
    common.run(vl.study_layer, model, folder, common.with_criterion(arguments))
