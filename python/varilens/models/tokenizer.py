"""Text to tokens and back, and each token as exact text."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import tokenizers

from varilens.core.errors import InputError
from varilens.models.checkpoint import Checkpoint
from varilens.models.spelling import byte_level_text, sentencepiece_text
from varilens.models.tokenizer_files import TOKENIZER, open_tokenizer


class Tokenizer:
    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        backend.no_truncation()
        backend.no_padding()
        self.backend = backend

    @classmethod
    def load(cls, checkpoint: Checkpoint, *, vocabulary_only: bool = False) -> "Tokenizer | None":
        backend = open_tokenizer(checkpoint, vocabulary_only)
        return None if backend is None else cls(backend)

    def write(self, folder: Path) -> None:
        (folder / TOKENIZER).write_text(self.backend.to_str(), encoding="utf-8")

    def encode(self, text: str, *, special_tokens: bool = True) -> list[int]:
        try:
            return self.backend.encode(text, add_special_tokens=special_tokens).ids
        except TypeError:
            raise InputError(f"the text {text[:40]!a} is not valid Unicode") from None

    @cached_property
    def start_tokens(self) -> tuple[int, ...]:
        """What is put before any text."""
        encoding = self.backend.encode("a")
        return tuple(encoding.ids[: len(list(takewhile(bool, encoding.special_tokens_mask)))])

    def decode(self, ids: Iterable[int]) -> str:
        return self.backend.decode(list(map(int, ids)), skip_special_tokens=False)

    def continuation(self, prompt: Iterable[int], new: Iterable[int]) -> str:
        """The text of `new`. Decoded alone, some tokenizers would drop its leading space."""
        before, whole = self.decode(prompt), self.decode([*prompt, *new])
        return whole[len(before) :] if whole.startswith(before) else self.decode(new)

    @cached_property
    def _spelling(self) -> str:
        """The settings that say how tokens spell text, as JSON in which to search."""
        spec: Any = json.loads(self.backend.to_str())
        return json.dumps([spec["decoder"], spec["pre_tokenizer"]], ensure_ascii=False)

    @property
    def marks_spaces(self) -> bool:
        """Whether a token that starts a word begins with a space."""
        return "ByteLevel" in self._spelling or "▁" in self._spelling

    @cached_property
    def tokens(self) -> list[str]:
        """Each token's text by id. The bytes of a split character are surrogate escapes."""
        vocabulary = self.backend.get_vocab()
        added = self.backend.get_added_tokens_decoder()
        spell = byte_level_text if "ByteLevel" in self._spelling else sentencepiece_text
        tokens = _unnamed(0, max(vocabulary.values(), default=-1) + 1)
        for token, index in vocabulary.items():
            tokens[index] = token if index in added else spell(token)
        return tokens

    @classmethod
    def from_transformers(cls, tokenizer: Any) -> "Tokenizer":
        """A copy, so that the user's own keeps its padding and truncation."""
        backend = getattr(tokenizer, "backend_tokenizer", None)
        if backend is None:
            raise InputError(f"expected a fast tokenizer, not {type(tokenizer).__name__}")
        return cls(tokenizers.Tokenizer.from_str(backend.to_str()))


def row_texts(tokenizer: Tokenizer | None, rows: int) -> tuple[str, ...]:
    """A text for every row of a table, which may be padded beyond the vocabulary."""
    known = tokenizer.tokens[:rows] if tokenizer else []
    return (*known, *_unnamed(len(known), rows))


def join_tokens(tokens: Sequence[str]) -> str:
    """Concatenate, making whole again any character that was split between tokens."""
    return "".join(tokens).encode(errors="surrogateescape").decode(errors="surrogateescape")


def _unnamed(first: int, end: int) -> list[str]:
    return [f"<row {index}>" for index in range(first, end)]
