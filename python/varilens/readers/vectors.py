"""Word vectors: GloVe or word2vec text, or a .npy file with a vocabulary."""

import json
from pathlib import Path

import numpy as np

from varilens.core.arrays import Matrix, as_matrix
from varilens.core.errors import InputError
from varilens.core.memory import require_memory
from varilens.core.paths import PathLike
from varilens.models.tables import TokenTable
from varilens.readers.matrix import read_npy
from varilens.readers.text import existing_file, read_text


def read_vectors(source: PathLike, vocabulary: PathLike | None) -> TokenTable:
    path = existing_file(source)
    if path.suffix.lower() != ".npy":
        if vocabulary is not None:
            raise InputError(f"{path} names its own words; a vocabulary goes with a .npy file")
        return table_with_words(*_read_text_vectors(path))
    if vocabulary is None:
        raise InputError(f"{path} needs a vocabulary: a file with one word for each row")
    return table_with_words(read_npy(path), read_tokens(vocabulary))


def table_with_words(values: Matrix, words: list[str]) -> TokenTable:
    matrix = as_matrix(values, "the table")
    if len(words) != len(matrix):
        raise InputError(
            f"the table has {len(matrix):,} rows and the vocabulary {len(words):,} words"
        )
    require_memory(4 * matrix.size, "a working copy of the table")
    marks_spaces = 4 * sum(word.startswith(" ") for word in words) > len(words)
    return TokenTable(matrix.astype(np.float32), tuple(words), marks_spaces)


def read_tokens(source: PathLike) -> list[str]:
    """One token a line; or, in a .json file, a list of them or a map from each to its row."""
    text = read_text(source)
    if Path(source).suffix.lower() != ".json":
        return text.strip("\n").split("\n")
    try:
        tokens = json.loads(text)
    except ValueError as error:
        raise InputError(f"{source} is not valid JSON: {error}") from None
    if isinstance(tokens, dict) and set(map(str, tokens.values())) == set(
        map(str, range(len(tokens)))
    ):
        tokens = sorted(tokens, key=lambda token: int(tokens[token]))
    if not (isinstance(tokens, list) and all(isinstance(token, str) for token in tokens)):
        raise InputError(f"{source} must hold a list of strings, or map each to its row number")
    return tokens


def _read_text_vectors(path: Path) -> tuple[Matrix, list[str]]:
    words: list[str] = []
    rows: list[Matrix] = []
    promised, width = None, 0
    # Streamed, for these files run to gigabytes. word2vec may cut a word inside a character.
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
        for number, line in enumerate(lines, 1):
            if "\0" in line:
                raise InputError(f"{path} is binary or UTF-16; save the vectors as UTF-8 text")
            # Only ASCII white space separates: other kinds occur inside words.
            cells = [cell for cell in line.rstrip("\n").replace("\t", " ").split(" ") if cell]
            if not cells:
                continue
            if not width and len(cells) == 2 and all(map(str.isdecimal, cells)):
                promised, width = map(int, cells)
                continue
            width = width or len(cells) - 1
            word, row = cells[:-width], _vector(cells[-width:])
            # A few GloVe words hold spaces; a number there is a value too many.
            if (
                not word
                or row is None
                or (len(word) > 1 and _vector(word[-1:]) is not None and "." in word[-1])
            ):
                raise InputError(
                    f"{path}, line {number}: expected a word and {width or 'its'} numbers, "
                    "separated by spaces"
                )
            words.append(" ".join(word))
            rows.append(row)
    if not rows:
        raise InputError(f"{path} holds no vectors")
    if promised not in (None, len(rows)):
        raise InputError(
            f"{path} promises {promised:,} words but has {len(rows):,}; is it cut off?"
        )
    return np.array(rows), words


def _vector(cells: list[str]) -> Matrix | None:
    try:
        row = np.array(cells, dtype=np.float32)
    except ValueError:
        return None
    return row if np.isfinite(row).all() else None
