"""The table to publish, for Word and LaTeX, and the CSV files."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from varilens.core.arrays import Indices, Matrix
from varilens.core.display import visible
from varilens.report.parts import Table
from varilens.rotation.result import factor_names
from varilens.studies.factor.findings import FactorFindings

_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {mark: "{" + mark + "}" for mark in "[]*"}  # which a line break would take as its argument
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "–": "--",
        "²": "$^2$",
        "α": r"$\alpha$",
        "ω": r"$\omega$",
        "χ": r"$\chi$",
    }
)


class Cell(NamedTuple):
    text: str
    bold: bool = False


@dataclass(frozen=True)
class PublishedTable:
    title: str
    groups: list[list[list[Cell]]]  # of rows, with a rule between groups; the first is the header
    note: str

    def write_latex(self, path: Path) -> None:
        def line(row: list[Cell]) -> str:
            cells = (rf"\textbf{{{_latex(text)}}}" if bold else _latex(text) for text, bold in row)
            return " & ".join(cells) + r" \\"

        head, *body = ("\n".join(map(line, group)) for group in self.groups)
        lines = [
            r"% Needs \usepackage{booktabs,longtable}",
            rf"\begin{{longtable}}{{l{'r' * (len(self.groups[0][0]) - 1)}}}",
            rf"\caption{{{_latex(self.title)}}} \\",
            r"\toprule",
            head,
            r"\midrule",
            r"\endhead",
            "\n\\midrule\n".join(body),
            r"\bottomrule",
            r"\end{longtable}",
            rf"{{\noindent\footnotesize\emph{{Note.}} {_latex(self.note)}\par}}",
        ]
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")

    def write_word(self, path: Path) -> None:
        from docx import Document
        from docx.enum.text import WD_ALIGN_PARAGRAPH
        from docx.oxml import parse_xml
        from docx.oxml.ns import nsdecls
        from docx.shared import Inches, Pt

        document = Document()
        document.core_properties.author = document.core_properties.comments = ""
        document.add_paragraph().add_run(self.title).italic = True
        table = document.add_table(0, len(self.groups[0][0]))
        names, *numbers = table.columns
        for place in numbers:
            place.width = Inches(min(0.6, 4.7 / len(numbers)))
        names.width = Inches(6 - min(0.6 * len(numbers), 4.7))
        for row in itertools.chain(*self.groups):
            for column, (cell, given) in enumerate(zip(table.add_row().cells, row, strict=True)):
                paragraph = cell.paragraphs[0]
                paragraph.add_run(visible(given.text)).bold = given.bold or None
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if column else None
                paragraph.paragraph_format.space_after = Pt(1)
        # python-docx has no call for the rules around the header and under each group.
        for end in itertools.accumulate(map(len, self.groups)):
            sides = ["top", "bottom"] if end == 1 else ["bottom"]
            rules = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in sides)
            for settings in document.element.xpath(f"//w:tr[{end}]/w:tc/w:tcPr"):
                settings.append(parse_xml(f"<w:tcBorders {nsdecls('w')}>{rules}</w:tcBorders>"))
        note = document.add_paragraph()
        note.add_run("Note. ").italic = True
        note.add_run(visible(self.note))
        document.save(str(path))


def _latex(text: str) -> str:
    return visible(text).translate(_LATEX)


def decimal(value: float | None, places: int = 2) -> str:
    """As journals print a number that cannot pass one: −.45."""
    if value is None:
        return "–"
    return re.sub(r"^(−?)0\.", r"\1.", f"{value:z.{places}f}".replace("-", "−"))


def item_names(found: FactorFindings) -> Sequence[str]:
    return found.rotation.row_names or ()


def item_order(found: FactorFindings) -> Indices:
    """Each factor's items in turn, strongest first, and then those that belong to none."""
    sizes = np.abs(found.rotation.pattern).max(axis=1)
    placed = [item for scale in found.scales for item in scale.items]
    rest = np.setdiff1d(np.arange(len(sizes)), placed)
    return np.array([*placed, *rest[np.argsort(-sizes[rest], kind="stable")]])


def published_table(found: FactorFindings, cutoff: float, note: str) -> PublishedTable:
    rotation, items, factors = found.rotation, item_names(found), factor_names(found.rotation)

    def row(name: str, texts: Iterable[str]) -> list[Cell]:
        cells = [Cell(name), *map(Cell, texts)]
        return cells + [Cell("")] * (len(factors) + 2 - len(cells))

    loadings = [
        [
            Cell(items[n]),
            *(Cell(decimal(value), abs(value) >= cutoff) for value in rotation.pattern[n].tolist()),
            Cell(decimal(rotation.communalities[n])),
        ]
        for n in item_order(found)
    ]
    has_raw = any(scale.alpha is not None for scale in found.scales)
    summaries = [
        row("% of variance", (f"{100 * part / len(items):.1f}" for part in rotation.variance)),
        row(
            "α" if has_raw else "Standardised α",
            (decimal(scale.alpha if has_raw else scale.standard_alpha) for scale in found.scales),
        ),
        row("ω", (decimal(scale.omega) for scale in found.scales)),
    ]
    groups = [[row("Item", [*factors, "h²"])], loadings, summaries]
    if rotation.oblique and len(factors) > 1:
        lower = [row(factors[n], map(decimal, rotation.phi[n, :n])) for n in range(1, len(factors))]
        groups.append([row("Correlations", []), *lower])
    title = "Pattern loadings" if rotation.oblique else "Loadings"
    return PublishedTable(f"{title} and communalities of the {len(items)} items", groups, note)


def csv_tables(found: FactorFindings) -> dict[str, Table]:
    """In the input's order of items and of rows."""
    rotation, items, factors = found.rotation, item_names(found), factor_names(found.rotation)
    unrotated_names = [f"U{n + 1}" for n in range(len(factors))]
    tables = {
        "pattern": _labelled(items, factors, rotation.pattern),
        "unrotated": _labelled(items, unrotated_names, rotation.loadings),
        "correlations": _labelled(items, items, found.correlations),
    }
    if rotation.oblique:
        tables["structure"] = _labelled(items, factors, rotation.structure)
        tables["phi"] = _labelled(factors, factors, rotation.phi)
    columns: dict[str, Any] = {
        "communality": rotation.communalities,
        "uniqueness": found.uniquenesses,
        "kmo": found.adequacy and found.adequacy.item_kmo,
        "missing": found.missing,
    }
    columns = {name: values.tolist() for name, values in columns.items() if values is not None}
    tables["items"] = Table(["item", *columns], zip(items, *columns.values(), strict=True))
    if found.scores is not None:
        tables["scores"] = Table(
            ["row", *["id"] * bool(found.respondents), *factors],
            _score_rows(found.scores, found.respondents),
        )
    if found.intervals:
        low, high = found.intervals.pattern
        tables["intervals"] = Table(
            ["item", "factor", "loading", "low", "high"],
            (
                [items[i], factors[j], float(value), float(low[i, j]), float(high[i, j])]
                for (i, j), value in np.ndenumerate(rotation.pattern)
            ),
        )
    return tables


def _labelled(rows: Sequence[str], columns: Sequence[str], matrix: Matrix) -> Table:
    named = ([name, *row.tolist()] for name, row in zip(rows, matrix, strict=True))
    return Table(["", *columns], named)


def _score_rows(scores: Matrix, names: Sequence[str] | None) -> Iterator[list[Any]]:
    for number, row in enumerate(scores):
        values = [""] * len(row) if math.isnan(row[0]) else row.round(6).tolist()
        yield [number + 1, *([names[number]] if names else []), *values]
