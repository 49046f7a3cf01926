from typing import Any

import click

import varilens as vl
from varilens.cli import flags, running


@click.command("vector")
@click.argument("file")
@click.option("--axes", required=True, metavar="DIR", help="A result of lens, layer or table.")
@flags.output
def command(file: str, **arguments: Any) -> None:
    """Read a steering vector from llama.cpp, repeng or steering-vectors on your axes."""

    def study(source: str, progress: bool, **options: Any) -> Any:  # it is too quick for a bar
        return vl.study_vector(source, **options)

    running.run(study, file, running.default_folder("vector", file), arguments)
