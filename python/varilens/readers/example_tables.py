"""The layouts that examples come in, each brought to a table or to lists by label."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from varilens.core.errors import InputError
from varilens.models.chat import is_chat
from varilens.readers.cells import find_separator, lines_of, split_cells
from varilens.readers.example_columns import Columns
from varilens.readers.records import (
    Records,
    as_records,
    best_header_score,
    plain_value,
    read_records,
    records_in,
)
from varilens.readers.text import BINARY_TABLES, json_values, read_verbatim

Classes = Mapping[Any, Any]  # from each label to its texts


def find_table(path: Path, columns: Columns, several: bool) -> Records | Classes | None:
    """None if it needs a header, and has none with those columns."""
    suffix = path.suffix.lower()
    if suffix in BINARY_TABLES:
        return read_records(path, columns.header_score)
    text = read_verbatim(path)
    opening = r'\s*\{\s*"' if suffix else r'\s*[\[{]\s*["{\[]'  # a pipe has no suffix
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(opening, text):
        values = [value for _, value in json_values(text, path)]
        return table_in_json(values[0] if len(values) == 1 else values, str(path), columns)
    may_be_class = several and suffix not in (".csv", ".tsv")
    return _table_in_lines(lines_of(text), path, columns, may_be_class)


def table_in_frame(frame: Any) -> Records:
    cells = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return _numbered("the DataFrame", frame.columns, cells)


def table_in_json(data: Any, source: str, columns: Columns) -> Records | Classes:
    """Strings, records, lists by label, or any of the orients that pandas writes."""
    match data:
        case {"columns": [*header], "data": [*rows]} if all(
            isinstance(row, list) and len(row) == len(header) for row in rows
        ):
            return _numbered(source, header, rows)
        case {"data": [dict(), *_] as records}:
            return table_in_json(records, source, columns)
        case [_, *_] if _all_are(data, str) or all(map(is_chat, data)):
            return _numbered(source, [], ([text] for text in data))
        case [_, *_] if _all_are(data, list):
            return _numbered(source, [], data)
        case [_, *_] if _all_are(data, Mapping):
            keys = list(dict.fromkeys(key for record in data for key in record))
            return _numbered(source, keys, ([record.get(key) for key in keys] for record in data))
        case {} if data and _all_are(data.values(), Mapping):
            if not any(columns.named(data)):  # the outer keys name rows
                return table_in_json(list(data.values()), source, columns)
            index = dict.fromkeys(key for column in data.values() for key in column)
            return _numbered(source, data, ([c.get(key) for c in data.values()] for key in index))
        case {} if _holds_columns(data, columns):
            return _numbered(source, data, map(list, zip(*data.values(), strict=True)))
        case {}:
            return data
    raise InputError(f'{source} must hold strings, or objects such as {{"text": …, "label": …}}')


def _holds_columns(data: Classes, columns: Columns) -> bool:
    """Whether a map's lists are the columns of a table, rather than classes."""
    lists = list(data.values())
    if not all(isinstance(one, Collection) and not isinstance(one, str) for one in lists):
        return False
    if len(set(map(len, lists))) != 1:
        return False
    has_text, has_label = columns.named(data)
    is_named = columns.demanded or (has_text and (has_label or len(lists) == 1))
    return is_named or any(map(_looks_like_labels, lists))


def _looks_like_labels(values: Collection[Any]) -> bool:
    distinct = set(map(plain_value, values))
    return 2 * len(distinct) <= len(values) and any(len(one.split()) == 1 for one in distinct)


def _table_in_lines(
    lines: list[str], path: Path, columns: Columns, may_be_class: bool
) -> Records | None:
    filled = [(n, line.strip()) for n, line in enumerate(lines, 1) if line.strip()]
    tabbed = [line.rstrip().split("\t") for line in lines if line.strip()]
    is_two_columns = all(len(cells) == 2 for cells in tabbed)

    def score(cells: list[str]) -> int:
        """A sentence may begin "Review, …", and a class may be called "review"."""
        found = columns.header_score(cells)
        if found == 1 and is_two_columns:
            is_data = any(cells[:1] == row[:1] or cells[1:] == row[1:] for row in tabbed[1:])
            return int(len(cells) == 2 and not is_data)
        return 0 if found == 1 and may_be_class else found

    if separator := find_separator(lines, partial(best_header_score, score)):
        return records_in(split_cells(lines, separator, path), path, score)
    if is_two_columns:
        return as_records(split_cells(lines, "\t", path), path, [], width=2)
    if may_be_class:
        return Records(str(path), [], [(f"line {n}", [line]) for n, line in filled])
    return None


def _all_are(values: Iterable[Any], kind: type) -> bool:
    return all(isinstance(value, kind) for value in values)


def _numbered(source: str, header: Iterable[Any], rows: Iterable[list[Any]]) -> Records:
    entries = [(f"entry {number}", row) for number, row in enumerate(rows, 1)]
    return Records(source, list(map(str, header)), entries)
