from pathlib import Path
from typing import Any

import click

import varilens as vl
from varilens.core.display import visible

_ENDINGS = {
    "gguf": ".gguf",
    "repeng": ".gguf",
    "steering-vectors": ".safetensors",
    "saelens": "-saelens",
    "safetensors": ".safetensors",
}


@click.command("export")
@click.argument("folder")
@click.option("--format", type=click.Choice(list(_ENDINGS)), default="gguf")
@click.option("--rule", help="[default: add, or a steer result's own]")
@click.option("--strength", type=float, help="[default: the one that a sweep chose, or by rule]")
@click.option("--layer", type=int, help="[default: the result's own]")
@click.option("--toward", metavar="LABEL", help="[default: the result's own]")
@click.option("--axis", type=int, help="One axis to steer.  [default: all of a layer's axes]")
@click.option("--out", metavar="FILE", help="[default: named after FOLDER, here]")
@click.option("--overwrite", is_flag=True, help="Replace that file.")
def command(folder: str, out: str | None, **arguments: Any) -> None:
    """Write a result's steering or axes for llama.cpp, repeng, steering-vectors or SAELens."""
    path = out or Path(folder).resolve().name + _ENDINGS[arguments["format"]]
    click.echo(visible(f"Wrote {path}: {vl.export(folder, path, **arguments)}."))
