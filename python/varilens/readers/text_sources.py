"""Anything that holds a text in each row, as records that can be gone through again.

Files and data sets are streamed, so memory does not grow with their rows.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from varilens.core.errors import InputError
from varilens.readers.cells import SAMPLE, Row, find_separator, read_cells, split_cells, stream_rows
from varilens.readers.documents import JSON, PLAIN, json_entries
from varilens.readers.records import HeaderScore, best_header_score, header_of, require_width
from varilens.readers.text import BINARY_TABLES, TextFile, existing_file, suffix_of

TEXT = "text"  # the column of a source that has only texts
_BATCH, _MOST_LABELS = 1000, 50
Placed = Iterator[tuple[str, Mapping[str, Any]]]  # each row's place, such as "line 3", and cells


class Source(NamedTuple):
    name: str
    header: list[str]
    records: Callable[[Sequence[str]], Placed]  # with these columns at least


def source_of(given: Any, score: HeaderScore) -> Source:
    """`score` tells a header from a row."""
    if isinstance(given, str | os.PathLike):
        return _file(existing_file(given, packed=True), score)
    if isinstance(given, Mapping):
        raise InputError(f"the texts are a mapping of {list(given)[:5]}; give one of its parts")
    if hasattr(given, "column_names") and hasattr(given, "features"):
        return _dataset(given)
    if hasattr(given, "iloc"):
        return _frame(given if hasattr(given, "columns") else given.to_frame(TEXT))
    if not isinstance(given, Iterable):
        raise InputError(f"the texts must be a list, a table or a file, not {given!r:.40}")
    items = list(given) if iter(given) is given else given
    return _entries("the texts", lambda: ((f"item {n:,}", x) for n, x in enumerate(items, 1)))


def _entries(name: str, entries: Callable[[], Iterator[tuple[str, Any]]]) -> Source:
    def records(_: Sequence[str] = ()) -> Placed:
        return ((place, x if isinstance(x, Mapping) else {TEXT: x}) for place, x in entries())

    keys = (str(key) for _, record in islice(records(), _BATCH) for key in record)
    return Source(name, list(dict.fromkeys(keys)) or [TEXT], records)


def _batched(name: str, header: list[str], batches: Callable[[list[str]], Iterable[Any]]) -> Source:
    """`batches` gives some columns, a list of records at a time."""

    def records(columns: Sequence[str]) -> Placed:
        rows = (record for batch in batches(list(columns)) for record in batch)
        return ((f"row {n:,}", record) for n, record in enumerate(rows, 1))

    return Source(name, header, records)


def _frame(frame: Any) -> Source:
    """Its index is the column without a name."""
    header = [*map(str, frame.columns), ""]

    def batches(columns: list[str]) -> Iterator[Any]:
        for first in range(0, len(frame), _BATCH):
            part = frame.iloc[first : first + _BATCH]
            cells = (
                part.iloc[:, header.index(x)] if x else part.index.to_series() for x in columns
            )
            filled = (x.astype(object).where(x.notna(), None).tolist() for x in cells)
            yield (dict(zip(columns, row, strict=True)) for row in zip(*filled, strict=True))

    return _batched("the DataFrame", header, batches)


def _dataset(dataset: Any) -> Source:
    """A Hugging Face `Dataset`. Its classes are given by name, and −1 is none."""
    features = dataset.features or {}
    names = {key: dict(enumerate(x.names)) for key, x in features.items() if hasattr(x, "names")}

    def batches(columns: list[str]) -> Iterator[Any]:
        for batch in dataset.select_columns(columns).with_format(None).iter(_BATCH):
            cells = (map(names[x].get, batch[x]) if x in names else batch[x] for x in columns)
            yield (dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True))

    return _batched("the Dataset", list(dataset.column_names or next(iter(dataset))), batches)


def _parquet(path: Path) -> Source:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError("Parquet files need an extra: pip install '.[parquet]'") from None

    def batches(columns: list[str] | None) -> Iterator[Any]:
        try:
            with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
                if columns is None:
                    yield file.schema_arrow.names
                yield from (x.to_pylist() for x in file.iter_batches(_BATCH, columns=columns))
        except (ArrowException, OSError) as error:
            raise InputError(f"{path} cannot be read as Parquet ({error})") from None

    return _batched(str(path), next(batches(None)), batches)


def _file(path: Path, score: HeaderScore) -> Source:
    suffix, name = suffix_of(path), str(path)
    if suffix == ".parquet":
        return _parquet(path)
    if suffix in BINARY_TABLES:
        grid = read_cells(path, lambda one: best_header_score(score, one))
        return _table(path, header_of(grid, score), grid.rows, lambda: iter(grid.rows))
    file = TextFile(path)
    head = list(islice(file.lines(), 10 * SAMPLE))
    filled = [line for line in head if line.strip()]
    if suffix in JSON or (not suffix and filled[0].lstrip().startswith(("{", "["))):
        if suffix != ".json" and filled[0].lstrip()[0] in '{"' and filled[0].rstrip()[-1] in '}"':
            return _entries(name, lambda: _json_lines(file))
        held = list(json_entries(file.read(), path))
        return _entries(name, lambda: iter(held))
    is_tabbed = all("\t" in line for line in filled)
    separator = find_separator(head, lambda one: best_header_score(score, one))
    if not is_tabbed and (suffix in PLAIN or not (suffix or separator)):
        return _entries(name, lambda: _lines(file))
    mark = separator or ("\t" if is_tabbed else ",")
    sample = split_cells(head, mark, path, is_whole=False)
    header = header_of(sample, score)
    return _table(path, header, sample.rows, lambda: stream_rows(file.lines(), mark, path))


def _lines(file: TextFile) -> Iterator[tuple[str, str]]:
    return ((f"line {n}", line.rstrip("\r\n")) for n, line in enumerate(file.lines(), 1))


def _json_lines(file: TextFile) -> Iterator[tuple[str, Any]]:
    for place, line in _lines(file):
        try:
            if line.strip():
                yield place, json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{file.path}, {place}, is not valid JSON: {error}") from None


def _table(
    path: Path, header: Row | None, sample: list[Row], rows: Callable[[], Iterator[Row]]
) -> Source:
    names = header.filled if header else _unnamed(path, sample)

    def records(_: Sequence[str]) -> Placed:
        waiting: list[Row] = []  # empty rows, which count only in a table of one column
        for row in rows():
            if header and row.line <= header.line:
                continue
            if str(row) or (row.quoted and len(names) == 1):
                require_width(row, len(names), path)
                for one in [*waiting, row]:
                    cells = one.cells + [""] * len(names)
                    yield f"line {one.line}", dict(zip(names, cells, strict=False))
                waiting = []
            elif len(names) == 1:
                waiting.append(row)

    return Source(str(path), names, records)


def _unnamed(path: Path, sample: list[Row]) -> list[str]:
    """Two columns need no header if one holds a few labels, as its first row does too."""
    if {row.width for row in sample} == {2}:
        for n, column in enumerate(zip(*(row.cells for row in sample), strict=True)):
            if len(set(column)) <= min(_MOST_LABELS, len(column) / 2) and column[0] in column[1:]:
                return ["label", TEXT] if n == 0 else [TEXT, "label"]
    raise InputError(
        f"{path} has no column called text; it begins {str(sample[0]) if sample else ''!r:.80}. "
        "Call one so, or for `score` name it with --text-column (text_column=)"
    )
