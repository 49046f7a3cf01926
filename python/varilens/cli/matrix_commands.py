"""The commands for users' own matrices and questionnaires."""

from typing import Any

import click

import varilens as vl
from varilens.cli import flags, running
from varilens.cli.group import main


@main.command()
@click.argument("file")
@click.option("--target", metavar="FILE", help="Rotate toward this matrix; NA is unspecified.")
@click.option("--weights", metavar="FILE", help="How much each entry of the target counts.")
@click.option("--cutoff", default=0.1, help="Leave smaller loadings blank.")
@click.option("--header/--no-header", default=None, help="[default: from the file]")
@click.option("--row-names/--no-row-names", default=None, help="[default: from the file]")
@click.option("--columns", metavar="A,B,...", help="The factors, by name or by place from 1.")
@click.option("--labels", metavar="COLUMN", help="The column that names the items.")
@click.option("--sheet", metavar="NAME", help="The sheet, if a workbook has several.")
@flags.options(flags.rotation(), flags.output)
def rotate(file: str, target: str | None, weights: str | None, **arguments: Any) -> None:
    """Rotate a loading matrix, as R or SPSS would.

    FILE is CSV, TSV, Excel, white-space columns or .npy. Nothing is written without --out.
    """
    from varilens.core.notes import collecting_notes, notes
    from varilens.readers.matrix import read_matrix
    from varilens.rotation.labels import labelled, labels_of

    arguments = flags.with_criterion(arguments)
    if "columns" in arguments:
        arguments["columns"] = arguments["columns"].split(",")
    if weights and not target:
        raise vl.InputError("--weights are those of a target; give --target too")
    if target:
        if arguments["method"] not in ("varimax", "target"):
            raise vl.InputError("--target is a method of its own; leave out --method")
        layout: dict[str, Any] = {key: arguments.get(key) for key in ("header", "row_names")}
        with collecting_notes():
            tables = [read_matrix(target, allow_missing=True, **layout)]
            tables += [read_matrix(weights, **layout)] if weights else []
            if not arguments["quiet"]:
                click.echo("\n".join(f"Read {line}." for line in notes()), err=True)
        # Only the rows are matched by name: a slice has lost its labels.
        by_row = (labelled(table[:], labels_of(table, "index")) for table in tables)
        arguments["method"] = vl.Target(*by_row)
    running.run(vl.study_matrix, file, arguments, always_save=False)


@main.command()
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
def factor(file: str, **arguments: Any) -> None:
    """Factor a questionnaire's answers, into a table that you can publish.

    FILE is CSV, Excel, SPSS or Stata, with a row for each respondent and a column for each item.
    """
    arguments = flags.with_criterion(arguments)
    for key in arguments.keys() & {"columns", "exclude", "missing_codes"}:
        arguments[key] = arguments[key].split(",")
    running.run(vl.study_factors, file, arguments)
