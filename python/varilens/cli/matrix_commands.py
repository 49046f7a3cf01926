"""The commands for users' own matrices and questionnaires."""

from functools import partial
from pathlib import Path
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
@click.option("--factors", type=int, help="[default: by parallel analysis and χ²]")
@click.option(
    "--extraction",
    type=click.Choice(["ml", "minres", "principal_axis", "components"], case_sensitive=False),
    help="[default: ml, or minres for polychoric correlations]",
)
@click.option("--observations", type=int, help="The sample size, if FILE is a correlation matrix.")
@click.option("--columns", metavar="A,B:F", help="The items, by name or by place from 1.")
@click.option("--exclude", metavar="A,B:F", help="Columns that are not items.")
@click.option("--include", metavar="A,B:F", help="Columns to use, though they would be left out.")
@click.option(
    "--levels",
    metavar="LOW,...,HIGH",
    multiple=True,
    help="A scale's words in order; may be repeated. If they hold commas, part them by <.",
)
@click.option("--missing", type=click.Choice(["pairwise", "complete"]), default="pairwise")
@click.option("--missing-codes", metavar="-99,...", help="More values that stand for no answer.")
@click.option("--keep-codes", metavar="0,...", help="Values that are answers, and not missing.")
@click.option(
    "--correlation", type=click.Choice(["pearson", "polychoric"]), help="[default: by the items]"
)
@click.option(
    "--diagonal",
    type=click.Choice(["variances", "ignore", "absent"]),
    help="Of a matrix.  [default: from the file]",
)
@click.option(
    "--names",
    metavar="ITEM=NAME,...",
    help="For the factors, each by one of its items; or an edited factors.csv.  "
    "[default: the one in --out]",
)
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
    for key in arguments.keys() & {"columns", "exclude", "include", "missing_codes", "keep_codes"}:
        arguments[key] = list(filter(None, arguments[key].split(",")))
    scales = arguments.get("levels", ())
    arguments["levels"] = [
        scale.split("<" if "<" in scale[1:] else ",") for scale in scales
    ] or None
    names = _factor_names(arguments.pop("names", None), arguments.get("out"))
    running.run(partial(vl.study_factors, names=names), file, arguments)


def _factor_names(given: str | None, out: str | None) -> Any:
    if given is None:
        return earlier if out and (earlier := Path(out, "factors.csv")).is_file() else None
    if given.lower().endswith((".csv", ".tsv", ".txt", ".xlsx")):
        return given
    names = given.split(",")
    return dict(name.rsplit("=", 1) for name in names) if all("=" in x for x in names) else names
