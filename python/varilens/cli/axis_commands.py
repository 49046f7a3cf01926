"""The commands that find a model's axes and use them."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import varilens as vl
from varilens.cli import flags, running
from varilens.cli.group import main


@main.command()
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
def table(model: str, **arguments: Any) -> None:
    """Rotate a token table to readable axes.

    MODEL is a hub name, a folder, or a file of word vectors (GloVe or word2vec text, or .npy).
    """
    running.run(vl.study_table, model, flags.with_criterion(arguments))


@main.command()
@click.argument("model")
@click.option("--layer", type=int, help="The state after this many blocks.")
@click.option("--row-tokens", metavar="FILE", help="If MODEL is a .npy file of rows: their tokens.")
@flags.options(
    flags.model, flags.cluster, flags.corpus, flags.rotation(), flags.names, flags.output
)
def layer(model: str, **arguments: Any) -> None:
    """Find what a layer varies in, over your text."""
    if arguments["layer"] is None and arguments["row_tokens"] is None:
        raise vl.InputError("say which layer to read, such as --layer 8")
    running.run(vl.study_layer, model, flags.with_criterion(arguments))


@main.command()
@click.argument("model")
@click.option(
    "--layers", type=flags.Numbers(whole=True), help="Such as 4,8-12.  [default: every layer]"
)
@flags.corpus_files
@click.option("--tokens", type=int, help="How many tokens of it to use.  [default: 65536]")
@flags.window
@flags.excerpts
@click.option("--steps", type=int, help="Of the rotation, for each layer.  [default: 12]")
@click.option("--pooling", type=click.Choice(["mean", "last"]), help="Find axes of documents.")
@click.option("--factors", type=int, help="With --pooling: how many.  [default: 1 in 20 documents]")
@flags.options(flags.model, flags.cluster, flags.names, flags.output)
def lens(model: str, **arguments: Any) -> None:
    """Find readable axes for every layer. If it is stopped, run it again to go on."""
    running.run(vl.study_lens, model, arguments)


@main.command()
@click.argument("model")
@click.argument("text")
@click.option("--axes", metavar="DIR", required=True, help="A result of lens, layer or table.")
@click.option("--target", metavar="TOKEN", help="Split this token's logit, such as ' Paris'.")
@click.option("--versus", metavar="TOKEN", help="To compare it with.  [default: the mean logit]")
@click.option("--contrast", metavar="TEXT", help="Whose scores are the baseline.  [default: means]")
@click.option("--causes", type=int, help="How many to measure.  [default: 24]")
@click.option("--layer", type=int, help="To show and to split over.  [default: the last]")
@click.option("--axis", type=int, help="To colour the tokens by.  [default: the leading one]")
@click.option("--ablations", default=5, help="How many axes of an earlier layer to ablate.")
@flags.options(flags.chat, flags.model, flags.names, flags.output)
def explain(model: str, seed: int, **arguments: Any) -> None:
    """Show which axes are active in a text, and which made a prediction."""
    # Nothing here is random. The names go into the result, so that the terminal shows them too.
    call = partial(vl.explain, names=arguments.pop("names"))
    running.run(call, model, arguments)


@main.command()
@click.argument("model")
@click.argument("pairs")
@click.option("--axes", metavar="DIR", required=True, help="A result of lens, layer or table.")
@click.option("--layers", type=flags.Numbers(whole=True), help="To score.  [default: three]")
@flags.options(flags.model, flags.names, flags.output)
def trace(model: str, **arguments: Any) -> None:
    """Find the few axes and heads that carry a behaviour, and whether they suffice.

    PAIRS is a CSV or JSON Lines file with text, contrast, target and versus.
    """
    running.run(vl.trace, model, arguments)


@main.command()
@click.argument("model")
@click.argument("texts")
@click.option("--axes", metavar="DIR", required=True, help="A result of lens, layer or table.")
@click.option("--layer", type=int, help="[default: two thirds of the way up]")
@click.option("--pooling", type=click.Choice(["mean", "max", "last"]), help="[default: mean]")
@click.option("--text-column", metavar="NAME", help="[default: by name]")
@click.option("--label-column", "labels", metavar="NAME", help="[default: by name, or none]")
@click.option("--id-column", metavar="NAME", help="[default: by name, or the row's number]")
@click.option("--window", type=int, help="Tokens read at a time.  [default: as for the axes]")
@flags.options(flags.excerpts, flags.model, flags.names, flags.output)
def score(model: str, **arguments: Any) -> None:
    """Score each text on each axis, and find the axes that part their classes.

    TEXTS is a table, JSON Lines, Parquet, or a file with a text on each line.
    """
    running.run(vl.score, model, arguments)


@main.command()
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
    help="Once for both, or once for each.  [default: each result's own, on the hub or here]",
)
@flags.options(flags.text, flags.backend, flags.output)
def compare(first: str, **arguments: Any) -> None:
    """Find the axes that two results of lens, layer or table share."""
    name = f"{Path(first).name}-{Path(arguments['second']).name}".replace("varilens-", "")
    running.run(vl.compare, first, arguments, named_after=name)


@main.command()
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
def rebase(model: str, out: str | None, as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Rewrite a model in new axes, prove it unchanged, save it and read its weights."""
    with running.output_folder(out, running.default_folder(model)) as out:
        study = vl.rebase(model, out=out, progress=not quiet, **flags.given(arguments))
    running.show(study, out, as_json)
