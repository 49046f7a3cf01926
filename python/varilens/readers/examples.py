"""Labelled sentences: CSV, TSV or JSON Lines, one text file a class, or a bundled set."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.readers.text import (
    find_header,
    header_key,
    json_objects,
    pick_columns,
    plain_cell,
    read_text,
    split_cells,
)

MAX_EXAMPLES = 50_000
BUNDLED = ("sentiment", "tense", "formality")
_COLUMNS = {
    "text": ("text", "sentence", "review", "example", "texts", "sentences"),
    "label": ("label", "class", "sentiment", "category", "labels"),
    "pair": ("pair", "pairid", "batchid"),
}
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_MAX_LABELS = 50

ExampleSource = PathLike | Sequence[PathLike] | Mapping[str, Sequence[str]]


class Example(NamedTuple):
    text: str
    label: str
    pair: str  # empty if it has none
    place: str  # for messages


@dataclass(frozen=True)
class Examples:
    name: str
    rows: tuple[Example, ...]


def read_examples(source: ExampleSource) -> Examples:
    """Read a file, several files, a bundled set's name, or a map from labels to sentences."""
    if isinstance(source, Mapping):
        name, rows = "examples", list(_from_mapping(source))
    else:
        sources = [source] if isinstance(source, str | Path) else list(source)  # type: ignore[arg-type]
        paths = [_located(one) for one in sources]
        name, rows = "+".join(path.stem for path in paths), []
        for path in paths:
            rows += _read_file(path, several=len(paths) > 1)
    if len(rows) > MAX_EXAMPLES:
        raise InputError(f"there are {len(rows):,} examples; the limit is {MAX_EXAMPLES:,}")
    spellings: dict[str, str] = {}
    for index, row in enumerate(rows):
        if not (row.text and row.label):
            raise InputError(f"{row.place} has no {'label' if row.text else 'text'}")
        label = plain_cell(row.label)
        rows[index] = row._replace(label=spellings.setdefault(label.casefold(), label))
    _check_classes(rows)
    return Examples(name, tuple(rows))


def _check_classes(rows: list[Example]) -> None:
    counts = Counter(row.label for row in rows)
    if len(counts) < 2:
        raise InputError(
            f"the examples have one class ({', '.join(counts) or 'none'}), and a concept needs "
            "two: give text and label columns, or one text file for each class"
        )
    if len(counts) > _MAX_LABELS:
        raise InputError(f"the examples have {len(counts):,} labels; is the label column right?")
    for label, count in counts.items():
        first = next(row for row in rows if row.label == label)
        if count == 1:
            raise InputError(
                f"{first.place} is the only example labelled {label!r}; two are needed"
            )
        if all(row.text == first.text for row in rows if row.label == label):
            raise InputError(f"the examples labelled {label!r} are all identical")


def _located(source: PathLike) -> Path:
    if source in BUNDLED and not Path(source).is_file():
        return Path(__file__).parents[1] / "data" / f"{source}.csv"
    return Path(source)


def _from_mapping(classes: Mapping[str, Sequence[str]]) -> Iterator[Example]:
    for label, texts in classes.items():
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise InputError(f"the examples of {label!r} must be a list of strings")
        for number, text in enumerate(texts, 1):
            yield Example(text.strip(), str(label), "", f"example {number} of {label!r}")


def _read_file(path: Path, several: bool) -> Iterator[Example]:
    text = read_text(path)
    lines = text.split("\n")  # splitlines would also break at U+0085 and the like
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith('{"'):
        rows = _from_json(text, path)
    elif header := find_header(lines, _COLUMNS, required=2):
        index, separator, places, width = header
        rows = _from_table([""] * (index + 1) + lines[index + 1 :], separator, places, width, path)
    elif all(line.strip().count("\t") == 1 for line in lines if line.strip()):
        rows = _from_table(lines, "\t", _unnamed_columns(lines), 2, path)
    elif path.suffix.lower() in (".csv", ".tsv") or not several:
        raise InputError(
            f"{path} has no header with text and label columns; add one, "
            "or give one plain text file for each class"
        )
    else:
        rows = ((n, line.strip(), path.stem, "") for n, line in enumerate(lines, 1) if line.strip())
    for number, sentence, label, pair in rows:
        pair_id = f"{path}:{plain_cell(pair)}" if pair else ""  # two files may use the same ids
        yield Example(sentence, label, pair_id, f"{path}, line {number},")


def _unnamed_columns(lines: list[str]) -> dict[str, int]:
    """Of two columns, the label is the one with fewer different values."""
    columns = zip(*(line.strip().split("\t") for line in lines if line.strip()), strict=True)
    first, second = (len(set(column)) for column in columns)
    return {"label": 0, "text": 1} if first < second else {"text": 0, "label": 1}


def _from_table(
    lines: list[str], separator: str, places: dict[str, int], width: int, path: Path
) -> Iterator[tuple[int, str, str, str]]:
    filled = [(n, line) for n, line in enumerate(lines, 1) if line.strip()]
    rows = split_cells(lines, separator)
    if separator == "\t" and all(
        line.count("\t") >= max(places["text"], places["label"]) for _, line in filled
    ):
        # Many TSV files are not quoted at all, and a stray quote must not swallow the next rows.
        rows = ((n, [_unquoted(cell) for cell in line.rstrip().split("\t")]) for n, line in filled)
    for number, cells in rows:
        if len(cells) > width:
            raise InputError(
                f"{path}, line {number}, has {len(cells)} cells and the header has {width}; "
                f"put quotes around any text that holds {separator!r}"
            )
        cells += [""] * (width - len(cells))
        text, label, pair = (cells[places[role]] if role in places else "" for role in _COLUMNS)
        if re.search(rf"{re.escape(separator)}{re.escape(label)}\b.*\n", text) and label:
            raise InputError(f"{path}: a quotation mark before line {number} is never closed")
        yield number, text, label, pair


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell.strip())
    return (quoted[1].replace('""', '"') if quoted else cell).strip()


def _from_json(text: str, path: Path) -> Iterator[tuple[int, str, str, str]]:
    for number, item in json_objects(text, path):
        places = pick_columns([header_key(key) for key in item], _COLUMNS)
        values = list(item.values())
        sentence, label, pair = (values[places[r]] if r in places else None for r in _COLUMNS)
        if not isinstance(sentence, str) or isinstance(label, list | dict):
            raise InputError(f'{path}, line {number}, needs a string "text" and a plain "label"')
        yield number, sentence.strip(), _plain(label), _plain(pair)


def _plain(value: Any) -> str:
    return "" if value is None else str(value).strip()
