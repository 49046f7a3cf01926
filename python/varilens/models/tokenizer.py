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

_OLDER_FILES = ("vocab.json", "vocab.txt", "tokenizer.model")


class Tokenizer:
    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        backend.no_truncation()
        backend.no_padding()
        self.backend = backend

    @classmethod
    def load(cls, checkpoint: Checkpoint) -> "Tokenizer | None":
        path = checkpoint.find("tokenizer.json")
        if not (path or checkpoint.find(*_OLDER_FILES)):
            return None
        try:
            if path:
                return cls(tokenizers.Tokenizer.from_file(str(path)))
            from transformers import AutoTokenizer  # slow to import, so only to convert

            converted = AutoTokenizer.from_pretrained(
                checkpoint.folder or checkpoint.name,
                revision=checkpoint.revision,
                trust_remote_code=False,
            )
            return cls(converted.backend_tokenizer)
        except Exception as error:  # the library raises nothing narrower
            raise InputError(f"cannot read the tokenizer of {checkpoint.name}: {error}") from None

    def write(self, folder: Path) -> None:
        (folder / "tokenizer.json").write_text(self.backend.to_str(), encoding="utf-8")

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


def row_texts(tokenizer: Tokenizer | None, rows: int) -> tuple[str, ...]:
    """A text for every row of a table, which may be padded beyond the vocabulary."""
    known = tokenizer.tokens[:rows] if tokenizer else []
    return (*known, *_unnamed(len(known), rows))


def join_tokens(tokens: Sequence[str]) -> str:
    """Concatenate, making whole again any character that was split between tokens."""
    return "".join(tokens).encode(errors="surrogateescape").decode(errors="surrogateescape")


def _unnamed(first: int, end: int) -> list[str]:
    return [f"<row {index}>" for index in range(first, end)]
