from typing import Any

import click

import varilens as vl
from varilens.cli import flags, running


@click.command("rebase")
@click.argument("model")
@click.option(
    "--basis",
    required=True,
    metavar="DIR",
    help="A result of lens, table, layer or concept; a matrix file; random or random-keep-ones.",
)
@click.option("--layer", type=int, help="Of a lens, the one whose axes to take.")
@click.option(
    "--prompt", "prompts", multiple=True, metavar="TEXT", help="To verify on; may be repeated."
)
@click.option(
    "--dtype", help="Of the saved weights.  [default: float32 if orthogonal, else float64]"
)
@click.option(
    "--final-gain-apart", is_flag=True, help="Keep the tables tied in an orthogonal basis."
)
@click.option("--mean-free", is_flag=True, help="Take SliceGPT's one-way route.")
@flags.revision
@flags.options(flags.names, flags.output)
def command(model: str, out: str | None, as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Rewrite a model in new axes, prove it unchanged, save it and read its weights."""
    with running.output_folder(out, running.default_folder("rebase", model)) as out:
        study = vl.rebase(model, out=out, progress=not quiet, **flags.given(arguments))
    running.show(study, out, as_json)
