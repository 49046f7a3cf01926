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
@click.option("--pairs", metavar="FILE", help="Instead, a task: columns input and output.")
@click.option("--vector", metavar="FILE", help="Instead, a vector from another tool.")
@click.option(
    "--layer", type=flags.Numbers(whole=True), help="One or several.  [default: the concept's]"
)
@click.option("--prompt", "prompts", multiple=True, metavar="TEXT", help="May be repeated.")
@click.option("--toward", metavar="LABEL", help="[default: the first of the contrast]")
@click.option(
    "--rule",
    default="add",
    help="add, difference, affine, erase, amplify, filter, interpolate or replace; for an axis, "
    "add, clamp or ablate.",
)
@click.option(
    "--strengths", type=flags.Numbers(whole=False), help="Such as 1,2,4.  [default: by rule]"
)
@click.option(
    "--positions",
    help="all, new, last, or a list such as 3,4,-1.  [default: all; for affine, last]",
)
@click.option(
    "--hold",
    multiple=True,
    metavar="FILE",
    help="Examples of a concept to keep fixed; may be repeated.",
)
@click.option("--sweep", is_flag=True, help="Try rules and strengths, and recommend one.")
@click.option(
    "--judge", metavar="PATH", help="Sweep with this classifier.  [default: held-out likelihood]"
)
@click.option("--judge-label", metavar="LABEL", help="Its label to raise.  [default: --toward]")
@click.option("--max-cost", default=0.3, help="The rise in perplexity that a sweep may recommend.")
@click.option("--max-new-tokens", default=24)
@click.option("--temperature", default=0.8, help="0 is greedy.")
@click.option("--top-k", default=40)
@flags.options(flags.chat, flags.model, flags.output)
def command(model: str, **arguments: Any) -> None:
    """Show what a model writes with a concept, an axis or a task turned up, or erased."""
    if (positions := arguments["positions"]) and not positions.isalpha():
        arguments["positions"] = flags.Numbers(whole=True).convert(positions, None, None)
    running.run(vl.steer, model, running.default_folder("steer", model), arguments)
