"""Text to tokens and back, and each token as exact text."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import tokenizers

from varilens.core.errors import InputError
from varilens.models.checkpoint import Checkpoint

_OLDER_FILES = ("vocab.json", "vocab.txt", "tokenizer.model")

# Byte-level vocabularies spell unprintable bytes with the characters from U+0100 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_HIDDEN = sorted(set(range(256)) - set(_PRINTABLE))
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {chr(256 + n): b for n, b in enumerate(_HIDDEN)}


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

    def encode(self, text: str) -> list[int]:
        try:
            return self.backend.encode(text).ids
        except TypeError:
            raise InputError(f"the text {text[:40]!a} is not valid Unicode") from None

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
        spell = _byte_level if "ByteLevel" in self._spelling else _piece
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


def _byte_level(token: str) -> str:
    if not _BYTES.keys() >= set(token):
        return token
    return bytes(map(_BYTES.__getitem__, token)).decode(errors="surrogateescape")


def _piece(token: str) -> str:
    """SentencePiece writes a space as ▁, and a raw byte as <0xE2>."""
    if re.fullmatch("<0x[89A-F][0-9A-F]>", token):
        return chr(0xDC00 + int(token[3:5], 16))
    return "\n" if token == "<0x0A>" else token.replace("▁", " ")
