from typing import Any

import click

import varilens as vl
from varilens.cli import flags, running


@click.command("table")
@click.argument("model")
@click.option(
    "--mode",
    type=click.Choice(["full", "q", "r"], case_sensitive=False),
    help="[default: full, or q with --factors]",
)
@click.option(
    "--factors", type=int, help="Keep this many components.  [default: 30 in modes q and r]"
)
@click.option("--negate", is_flag=True, help="Apply conceptor negation to the table first.")
@click.option("--keep-ones", is_flag=True, help="Find axes that a stock LayerNorm model can hold.")
@click.option("--vocabulary", metavar="FILE", help="The words of bare vectors, one a line.")
@flags.options(flags.revision, flags.rotation(), flags.names, flags.output)
def command(model: str, **arguments: Any) -> None:
    """Rotate a token table to readable axes.

    MODEL is a hub name, a folder, or a file of word vectors (GloVe or word2vec text, or .npy).
    """
    folder = running.default_folder("table", model)
    running.run(vl.study_table, model, folder, flags.with_criterion(arguments))
