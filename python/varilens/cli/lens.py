from typing import Any

import click

import varilens as vl
from varilens.cli import flags, running


@click.command("lens")
@click.argument("model")
@click.option(
    "--layers", type=flags.Numbers(whole=True), help="Such as 4,8-12.  [default: every layer]"
)
@flags.corpus_files
@click.option("--tokens", type=int, help="How many tokens of it to use.  [default: 65536]")
@flags.window
@click.option("--steps", type=int, help="Of varimax, for each layer.  [default: 20]")
@flags.options(flags.model, flags.cluster, flags.names, flags.output)
def command(model: str, **arguments: Any) -> None:
    """Find readable axes for every layer. If it is stopped, run it again to go on."""
    running.run(vl.study_lens, model, running.default_folder("lens", model), arguments)
