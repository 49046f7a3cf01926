"""Which of a table's columns hold the examples' text, label and pair."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from varilens.core.errors import InputError
from varilens.readers.chats import CHAT_KEYS, SYSTEM_KEYS
from varilens.readers.records import Records, column_key, plain_value

OPTIONS = "--text-column and --label-column (text_column=, label_column=)"
_TEXT = ("text", "sentence", "review", "example", "texts", "sentences", *CHAT_KEYS)
_LABEL = ("label", "class", "sentiment", "category", "labels")
_PAIR = ("pair", "pairid", "batchid")
# A question with an answer of each class, as in Anthropic's model-written evaluations.
QUESTION_AND_ANSWERS = ("question", "answer_matching_behavior", "answer_not_matching_behavior")
_ROW_NAMES = ("", "id", "idx", "index", "unnamed:0")


@dataclass(frozen=True)
class Columns:
    """The columns that the user named. Unless `required`, a table without them uses its own."""

    text: str | None = None
    label: str | None = None
    required: bool = True

    @property
    def demanded(self) -> bool:
        return self.required and (self.text is not None or self.label is not None)

    def named(self, header: Iterable[object]) -> tuple[bool, bool]:
        """Whether a header names a text column, and a label column."""
        keys = set(map(column_key, header))
        if self.are_questions(keys):
            return True, True
        text, label = (not keys.isdisjoint(map(column_key, names)) for names in self._names())
        return text, label

    def are_questions(self, header: Iterable[object]) -> bool:
        """Whether each row is a question with two answers, and no other columns were asked for."""
        keys = set(map(column_key, header))
        return not self.demanded and keys.issuperset(map(column_key, QUESTION_AND_ANSWERS))

    def header_score(self, cells: list[str]) -> int:
        text, label = self.named(cells)
        return text + (label and sum(map(bool, cells)) > 1)  # "Sentiment" alone is a title

    def choose(self, table: Records, several: bool) -> tuple[int, int | None, int | None]:
        """The text, label and pair columns. One of `several` files may be a class by itself."""
        if not table.header:
            return self._unnamed(table)
        text_names, label_names = self._names()
        text, label, pair = table.find(text_names), table.find(label_names), table.find(_PAIR)
        listing = ", ".join(repr(name) for name in table.header[:20] if name)
        for asked, found in ((self.text, text), (self.label, label)):
            if self.required and asked is not None and found is None:
                raise InputError(f"{table.source} has no column {asked!r}; it has {listing}")
        system = system_column(table, text)
        others = [
            n
            for n, name in enumerate(table.header)
            if n not in (text, label, pair, system) and column_key(name) not in _ROW_NAMES
        ]
        if text is None and label is not None:
            wordy = [n for n in others if any(map(_has_letters, table.column(n)))]
            text = wordy[0] if len(wordy) == 1 else None
        elif label is None and len(others) == 1 and not several:
            label = others[0]
        if text is None or text == label or (label is None and (others or not several)):
            raise InputError(
                f"{table.source} has the columns {listing}; say which to read with {OPTIONS}"
            )
        return text, label, pair

    def _names(self) -> list[tuple[str, ...]]:
        names: list[tuple[str, ...]] = []
        for asked, usual in ((self.text, _TEXT), (self.label, _LABEL)):
            if asked is None:
                names.append(usual)
            else:
                names.append((asked,) if self.required else (asked, *usual))
        return names

    def _unnamed(self, table: Records) -> tuple[int, int | None, None]:
        """Of two columns, the label is the one with fewer different values."""
        widths = {len(cells) for _, cells in table.rows}
        if self.demanded:
            raise InputError(f"{table.source} has no header with the columns that were named")
        if widths == {1}:
            return 0, None, None
        if widths != {2}:
            raise InputError(f"{table.source} has no header with text and label columns; add one")
        first, second = (len(set(map(plain_value, table.column(n)))) for n in (0, 1))
        return (1, 0, None) if first < second else (0, 1, None)


def system_column(table: Records, text: int | None) -> int | None:
    """The column of system prompts, if `text` is a column of chats."""
    is_chats = text is not None and table.header and column_key(table.header[text]) in CHAT_KEYS
    return table.find(SYSTEM_KEYS) if is_chats else None


def _has_letters(cell: Any) -> bool:
    return isinstance(cell, str) and cell != "NA" and any(map(str.isalpha, cell))
