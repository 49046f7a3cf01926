"""Running a study from a command, and how its result reaches the user."""

import itertools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import varilens as vl
from varilens.cli.flags import given


def unused(name: str) -> str:
    candidates = itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2)))
    return next(candidate for candidate in candidates if not Path(candidate).exists())


def default_folder(command: str, source: str) -> str:
    return unused(f"varilens-{command}-" + re.sub(r"[^\w.-]+", "-", Path(source).name))


def run(
    call: Callable[..., Any], source: str, folder: str | None, arguments: dict[str, Any]
) -> None:
    """Call the library with the remaining arguments, then save and show its result."""
    from varilens.readers.names import read_names
    from varilens.store.folders import check_destination
    from varilens.studies.common.search import save_unfinished

    arguments = given(arguments)
    out, overwrite = arguments.pop("out", folder), arguments.pop("overwrite")
    as_json, names = arguments.pop("as_json"), arguments.pop("names", None)
    progress = not arguments.pop("quiet")
    # Whatever can fail at the end is tried first.
    if out:
        check_destination(out, overwrite)
    if names:
        read_names(names)
    try:
        study = call(source, progress=progress, **arguments)
    except vl.Interrupted as interrupt:
        kept = unused(f"{Path(out or 'varilens')}-unfinished")
        save_unfinished(interrupt.rotation, kept)
        click.echo(f"\nTo go on from here, run the same command with --start {kept}", err=True)
        raise
    if out:
        study.save(out, names=names, overwrite=overwrite)
    show(study, out, as_json)


def show(study: Any, out: str | None, as_json: bool) -> None:
    click.echo(json.dumps(study.summary, indent=2) if as_json else str(study))
    if out:
        click.echo(f"\nOpen {Path(out, 'report.html')}", err=as_json)
