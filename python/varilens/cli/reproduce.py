from typing import Any

import click

import varilens as vl
from varilens.cli import flags, running


@click.command("reproduce")
@click.option(
    "--corpus", metavar="DIR", help="The paper's six books.  [default: the model's own text]"
)
@click.option("--sections", type=flags.Numbers(whole=True), help="Such as 3,5-6.  [default: 3-6]")
@flags.output
def command(out: str | None, as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Run the paper's experiments on GPT-2, and check each of its numerical claims."""
    with running.output_folder(out, "varilens-reproduce") as out:
        result = vl.reproduce(out, progress=not quiet, **flags.given(arguments))
    running.show(result, out, as_json)
