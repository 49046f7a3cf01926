from typing import Any

import click

import varilens as vl
from varilens.cli import flags, running


@click.command("factor")
@click.argument("file")
@click.option("--factors", type=int, help="[default: by parallel analysis]")
@click.option(
    "--extraction",
    type=click.Choice(["ml", "minres", "principal_axis", "components"], case_sensitive=False),
    default="ml",
)
@click.option("--observations", type=int, help="The sample size, if FILE is a correlation matrix.")
@click.option("--columns", metavar="A,B:F", help="The items, by name or by place from 1.")
@click.option("--exclude", metavar="A,B:F", help="Columns that are not items.")
@click.option("--missing", type=click.Choice(["pairwise", "complete"]), default="pairwise")
@click.option("--missing-codes", metavar="-99,...", help="Values that stand for no answer.")
@click.option("--correlation", type=click.Choice(["pearson", "polychoric"]), default="pearson")
@click.option("--bootstrap", type=int, metavar="N", help="Resamples for intervals, such as 1000.")
@click.option("--cutoff", default=0.3, help="The least loading that puts an item on a factor.")
@click.option("--header/--no-header", default=None, help="[default: from the file]")
@click.option("--sheet", metavar="NAME", help="The sheet, if a workbook has several.")
@flags.options(flags.rotation("oblimin"), flags.output)
def command(file: str, **arguments: Any) -> None:
    """Factor a questionnaire's answers, into a table that you can publish.

    FILE is CSV, Excel, SPSS or Stata, with a row for each respondent and a column for each item.
    """
    arguments = flags.with_criterion(arguments)
    for key in arguments.keys() & {"columns", "exclude", "missing_codes"}:
        arguments[key] = arguments[key].split(",")
    running.run(vl.study_factors, file, running.default_folder("factor", file), arguments)
