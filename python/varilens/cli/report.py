import click

import varilens as vl
from varilens.cli import flags


@click.command("report")
@click.argument("folder")
@flags.options(flags.names, flags.encoding)
def command(folder: str, names: str | None) -> None:
    """Draw a result's report.html again, with your names for its axes.

    Without --names, a names.csv in FOLDER is used.
    """
    from varilens.studies.common.study import rewrite_page

    click.echo(f"Open {rewrite_page(vl.load(folder), folder, names)}")
