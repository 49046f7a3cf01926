from typing import Any

import click

import varilens as vl
from varilens.cli import flags, running


@click.command("steer")
@click.argument("model")
@flags.examples
@click.option("--concept", metavar="DIR", help="Instead of examples, a result of concept or steer.")
@click.option("--axes", metavar="DIR", help="Instead, a result of lens, layer or table.")
@click.option("--axis", type=int, help="The number of one of those axes.")
@click.option(
    "--layer", type=flags.Numbers(whole=True), help="One or several.  [default: the concept's]"
)
@click.option("--prompt", "prompts", multiple=True, metavar="TEXT", help="May be repeated.")
@click.option("--toward", metavar="LABEL", help="[default: the first of the contrast]")
@click.option(
    "--rule",
    default="add",
    help="add, amplify, filter, interpolate or replace; for an axis, add, clamp or ablate.",
)
@click.option(
    "--strengths", type=flags.Numbers(whole=False), help="Such as 1,2,4.  [default: by rule]"
)
@click.option("--positions", default="all", help="all, or new for the generated tokens only.")
@click.option("--max-new-tokens", default=24)
@click.option("--temperature", default=0.8, help="0 is greedy.")
@click.option("--top-k", default=40)
@flags.options(flags.chat, flags.model, flags.output)
def command(model: str, **arguments: Any) -> None:
    """Show what a model writes with a concept or an axis turned up, down or filtered."""
    running.run(vl.steer, model, running.default_folder("steer", model), arguments)
