"""A corpus as windows of tokens, sampled evenly across its documents."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from varilens.core.arrays import Indices
from varilens.core.errors import InputError
from varilens.core.notes import note
from varilens.core.paths import PathLike
from varilens.models.chat import Chat, Conversation
from varilens.readers.documents import SUFFIXES, Document, pieces, read_documents, unwrapped
from varilens.readers.strings import Strings, existing_path, paths_or_strings
from varilens.readers.text import existing_file

CorpusSource = PathLike | Sequence[PathLike] | Sequence[Chat]
Encode = Callable[[str], list[int]]
Kind = TypeVar("Kind", str, Conversation)

_CHARACTERS_PER_TOKEN = 8  # a generous bound, so that a passage fills its window
_ENCODED_AT_ONCE = 50_000  # characters; a tokenizer needs hundreds of bytes for each token
_MOST_NAMED = 8


def settled(source: CorpusSource | Strings) -> CorpusSource | Strings:
    """The source, with a list told apart as paths or as documents."""
    if isinstance(source, str | os.PathLike | Strings):
        return source
    if not isinstance(source, Iterable):
        raise InputError(f"the corpus must be a path, or a list of paths or texts, not {source!r}")
    return paths_or_strings(list(source))


def corpus_files(source: CorpusSource) -> list[Path]:
    """The files that may hold the documents. They must exist, and none is opened."""
    return list(Documents(source).files)


class Documents:
    """A corpus's documents. They can be gone through again, with one file in memory at a time."""

    def __init__(self, source: CorpusSource | Strings) -> None:
        self._source = settled(source)
        self.files: list[Path] = []
        self._in_folders: set[Path] = set()
        self._skipped: dict[Path, str] = {}  # with the name to show
        self._held: dict[Path, list[Document]] = {}
        if isinstance(self._source, str | os.PathLike):
            self._add(self._source)
        elif not isinstance(self._source, Strings):
            for path in cast(Sequence[PathLike], self._source):
                self._add(path)

    def _add(self, given: PathLike) -> None:
        found = existing_path(given)
        if found is None:
            raise InputError(
                f"there is no file {str(given)!r:.200}; check the path, or in Python give "
                "text as a list of sentences or documents"
            )
        if not found.is_dir():
            self.files.append(existing_file(found))
            return
        earlier = len(self.files)
        for path in sorted(found.rglob("*")):
            inside = path.relative_to(found)
            if not path.is_file() or any(part.startswith(".") for part in inside.parts):
                continue
            if path.suffix.lower() in SUFFIXES:
                self.files.append(path)
                self._in_folders.add(path)
            else:
                self._skipped[path] = str(inside)
        if len(self.files) == earlier:
            raise InputError(f"{found} holds no files that end in {', '.join(SUFFIXES)}")

    def __iter__(self) -> Iterator[Document]:
        if isinstance(self._source, Strings):
            for text in self._source.texts:
                yield unwrapped(text) if isinstance(text, str) else text
        for path in self.files:
            if path in self._held:
                yield from self._held[path]
                continue
            documents = read_documents(path, path in self._in_folders)
            if len(self.files) == 1 or not path.is_file():  # a pipe can be read only once
                self._held[path] = documents
            if not any(documents):
                self._skipped[path] = path.name
            yield from documents

    def are_chats(self) -> bool:
        return isinstance(next(filter(None, self), None), Conversation)

    def all_of(self, kind: type[Kind]) -> Iterator[Kind]:
        """Text and chats are windowed differently, so a corpus holds only one kind."""
        for document in self:
            if isinstance(document, kind):
                yield document
            elif document:
                raise InputError(
                    f"the corpus ({self.about()}) mixes chats with plain text; "
                    "give only the files of one kind"
                )

    def about(self) -> str:
        """A phrase that says what was read."""
        if isinstance(self._source, Strings):
            return str(self._source)
        read = [path for path in self.files if path not in self._skipped]
        if len(read) == 1:
            return read[0].name if read[0].is_file() else "a pipe"
        if isinstance(self._source, str | os.PathLike):
            return f"{len(read):,} files in {Path(self._source).name}"
        return f"{len(read):,} files"

    def skipped(self) -> str:
        """A clause that names the files in which no text was found, if there were any."""
        if not self._skipped:
            return ""
        names = sorted(self._skipped.values())
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        return f"; skipped as empty or not text: {', '.join(names[:_MOST_NAMED])}{more}"


def sample_windows(
    source: CorpusSource | Documents,
    encode: Encode,
    tokens: int,
    window: int,
    start: Sequence[int] = (),
) -> list[Indices]:
    """About `tokens` tokens. Each document gives an equal share, evenly spaced along it.

    Every window begins with the ids in `start`, so `encode` must add none of its own.
    Only what may be used is tokenised.
    """
    documents = source if isinstance(source, Documents) else Documents(source)
    passage = window * _CHARACTERS_PER_TOKEN
    lengths = np.fromiter(map(len, documents.all_of(str)), int)
    quotas = _fair_shares(lengths, tokens * _CHARACTERS_PER_TOKEN, passage)
    candidates: list[list[Indices]] = []
    for text, quota in zip(documents.all_of(str), quotas, strict=True):
        if not quota:
            continue
        if len(text) <= quota:
            runs = _consecutive_runs(text, encode, window - len(start))
        else:
            runs = (encode(part) for part in _passages(text, math.ceil(quota / passage), passage))
        started = (np.array([*start, *run][:window], np.int32) for run in runs if run)
        candidates.append([ids for ids in started if len(ids) > 1])
    shares = _fair_shares(np.array([sum(map(len, w)) for w in candidates]), tokens, window)
    chosen = [
        windows[index]
        for windows, share in zip(candidates, shares, strict=True)
        for index in _spread(len(windows), math.ceil(share / window), 1)
    ]
    if not chosen:
        raise InputError(f"the corpus has no text of two tokens or more{documents.skipped()}")
    count, empty = np.count_nonzero(lengths), np.count_nonzero(lengths == 0)
    of_documents = "1 document" if count == 1 else f"{count:,} documents"
    without_empty = f"; left out {empty:,} without text" if empty else ""
    note(
        f"{documents.about()}: {sum(map(len, chosen)):,} tokens of {of_documents}"
        f"{without_empty}{documents.skipped()}"
    )
    return chosen


def sample_chats(
    documents: Documents, encode: Callable[[Conversation, str], list[int]], tokens: int, window: int
) -> list[Indices]:
    """About `tokens` tokens, from chats drawn at random: a window for each, in their order.

    A chat is read from its start or not at all, since a later part would lack the template's
    opening. Only what is used is tokenised.
    """
    count = sum(1 for _ in documents.all_of(Conversation))
    order = np.random.default_rng(0).permutation(count)
    windows: dict[int, Indices] = {}
    drawn = used = cut = lost = 0
    while used < tokens and drawn < count:
        # As many as are sure to be needed, or more as the rounds go on: each reads the files again.
        numbers = order[drawn : drawn + max(math.ceil((tokens - used) / window), drawn)].tolist()
        wanted = set(numbers)
        chats = {n: chat for n, chat in enumerate(documents.all_of(Conversation)) if n in wanted}
        drawn += len(numbers)
        for number in numbers:
            if used >= tokens:
                break
            ids = encode(chats[number], f"chat {number + 1:,} of the corpus")
            if len(ids) < 2:
                raise InputError(f"chat {number + 1:,} of the corpus has under two tokens")
            windows[number] = np.array(ids[:window], np.int32)
            used += len(windows[number])
            cut += len(ids) > window
            lost += len(ids[window:])
    ends = f"; left out the last {lost:,} tokens of {cut:,} longer than the window of {window:,}"
    note(
        f"{documents.about()}: {used:,} tokens of {len(windows):,} of {count:,} chats"
        f"{ends if cut else ''}{documents.skipped()}"
    )
    return [windows[number] for number in sorted(windows)]


def _consecutive_runs(text: str, encode: Encode, size: int) -> Iterator[list[int]]:
    """All of a text's ids, `size` at a time. The last run may be shorter, or empty."""
    before_a_word = r"(?<=\S)(?= \S)"  # where tokenizers split anyway
    left_over: list[int] = []
    for piece in pieces(text, _ENCODED_AT_ONCE, before_a_word):
        ids = left_over + encode(piece)
        end = len(ids) - len(ids) % size
        yield from (ids[first : first + size] for first in range(0, end, size))
        left_over = ids[end:]
    yield left_over


def _passages(text: str, count: int, size: int) -> Iterator[str]:
    """Evenly spaced parts of `size` characters, each from a space if one is near."""
    for place in _spread(len(text), count, size):
        first = max(text.find(" ", place, place + 40), place)
        yield text[first : first + size]


def _spread(length: int, count: int, size: int) -> Indices:
    """The starts of `count` runs of `size`, each in the middle of an equal part of `length`."""
    middles = (np.arange(count) + 0.5) * length / max(count, 1)
    return np.maximum(middles - size / 2 + 0.5, 0).astype(int)


def _fair_shares(available: Indices, budget: int, portion: int) -> Indices:
    """Give each document up to `portion` in turn, until the budget or the supply runs out."""
    shares = np.zeros(len(available), dtype=int)
    while budget > 0 and (wanting := np.flatnonzero(shares < available)).size:
        portions = np.minimum(available[wanting] - shares[wanting], portion)
        if portions.sum() > budget:  # the last round reaches only some, from all through the list
            order = np.random.default_rng(0).permutation(len(wanting))
            order = order[: np.searchsorted(portions[order].cumsum(), budget) + 1]
            wanting, portions = wanting[order], portions[order]
        shares[wanting] += portions
        budget -= int(portions.sum())
    return shares
