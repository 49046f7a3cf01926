"""Texts in their order, with any identifiers and labels that stand beside them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from varilens.core.display import some
from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.readers.chats import CHAT_KEYS, conversation_in, messages_in_cell
from varilens.readers.documents import Document
from varilens.readers.records import Records, column_key
from varilens.readers.text_sources import source_of

TextSource: TypeAlias = PathLike | Iterable[Any]
_TEXT = (
    *("text", "content", "body", "sentence", "review", "document", "prompt", "comment"),
    *("abstract", "tweet", "texts", "sentences", *CHAT_KEYS),
)
_LABEL = ("label", "class", "sentiment", "category", "labels")
_ID = ("id", "uid", "uuid", "idx", "index", "identifier")
_OTHER_ID = re.compile(r".*(?:[\W_](?i:id)|[a-z]I[dD])")
_ROW_NAMES = ("", "unnamed:0", "indexlevel0")


class Entry(NamedTuple):
    text: Document  # empty if there is none
    id: Any
    label: Any


class TextTable:
    """Columns that are not named here are found by their usual names."""

    def __init__(
        self,
        given: TextSource,
        text: str | None = None,
        label: str | None = None,
        identifier: str | None = None,
    ) -> None:
        text_keys = set(map(column_key, _TEXT if text is None else [text]))
        self._source = source_of(given, lambda cells: len(text_keys & set(map(column_key, cells))))
        self.name, header = self._source.name, self._source.header
        ids = (*_ID, *filter(_OTHER_ID.fullmatch, header), *_ROW_NAMES)
        self.text_column, self.label_column, self.id_column = (
            self._column(*pair) for pair in ((text, _TEXT), (label, _LABEL), (identifier, ids))
        )
        self._unused = [x for x in header if x and x not in self._columns]
        if self.text_column is None and len(self._unused) == 1:
            self.text_column = self._unused.pop()
        if self.text_column is None:
            raise InputError(
                f"{self.name} has the columns {some(header, 20)}; call one of them text, or for "
                "`score` name it with --text-column (text_column=)"
            )

    def __iter__(self) -> Iterator[Entry]:
        columns = list(dict.fromkeys(x for x in self._columns if x is not None))
        for place, record in self._source.records(columns):
            text, name, label = (_cell(record, x) for x in self._columns)
            if text is None and column_key(self.text_column) not in map(column_key, record):
                raise InputError(f"{self.name}, {place}, has no {self.text_column!r}")
            yield Entry(self._document(text, record, f"{place} of {self.name}"), name, label)

    def about(self) -> str:
        """A clause that says which columns were read. It is empty if there is only one."""
        if len(list(filter(None, self._source.header))) < 2:
            return ""
        roles = zip(("in", "named by", "labelled by"), self._columns, strict=True)
        read = ", ".join(f"{role} {name!r}" for role, name in roles if name)
        return f" {read}" + f"; left out the columns {some(self._unused)}" * bool(self._unused)

    @property
    def _columns(self) -> tuple[str | None, ...]:
        return self.text_column, self.id_column, self.label_column

    def _column(self, asked: str | None, usual: Iterable[str]) -> str | None:
        header = self._source.header
        found = Records(self.name, header, []).find(list(usual) if asked is None else [asked])
        if found is None and asked is not None:
            raise InputError(f"{self.name} has no column {asked!r}; it has {some(header, 20)}")
        return None if found is None else header[found]

    def _document(self, cell: Any, record: Mapping[str, Any], place: str) -> Document:
        if self.text_column in CHAT_KEYS:
            cell = {**record, self.text_column: messages_in_cell(cell, place)} if cell else None
        if isinstance(cell, str):
            return "" if cell.isspace() else cell
        if cell is None or isinstance(cell, int | float):
            return "" if cell is None or cell != cell else str(cell)
        if chat := conversation_in(cell, place):
            return chat
        raise InputError(f"{place} is {cell!r:.40}; give a string or a chat")


def _cell(record: Mapping[str, Any], column: str | None) -> Any:
    if column is None or column in record:
        return None if column is None else record[column]
    return next((x for key, x in record.items() if column_key(key) == column_key(column)), None)
