"""A corpus as windows of tokens, sampled evenly across its documents."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from varilens.core.arrays import Indices
from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.readers.text import header_key, json_objects, pick_columns, read_text

CorpusSource = PathLike | Sequence[PathLike]

_JSON = (".jsonl", ".ndjson", ".json")
_SUFFIXES = (".txt", ".text", ".md", *_JSON)
_CHARACTERS_PER_TOKEN = 8  # a generous bound, so that a passage fills its window
_WRAP_WIDTH = 100


def corpus_files(source: CorpusSource) -> list[Path]:
    files = []
    for one in [source] if isinstance(source, str | Path) else source:  # type: ignore[union-attr]
        path = Path(one).expanduser()
        texts = (p for p in sorted(path.rglob("*")) if p.suffix.lower() in _SUFFIXES)
        inside = (p for p in texts if p.is_file() and p.stat().st_size)
        shown = [p for p in inside if not any(n.startswith(".") for n in p.relative_to(path).parts)]
        if path.is_dir() and not shown:
            raise InputError(f"{path} holds no files that end in {', '.join(_SUFFIXES)}")
        files += shown or [path]
    return files


def documents(files: list[Path]) -> Iterator[str]:
    """Each text file is a document, and so is each object of a JSON Lines file."""
    for path in files:
        text = read_text(path)
        if path.suffix.lower() not in _JSON:
            yield unwrapped(text)
            continue
        for number, item in json_objects(text, path):
            keys = [header_key(key) for key in item]
            place = pick_columns(keys, {"text": ("text", "content", "body", "sentence")})
            body = list(item.values())[place["text"]] if place else None
            if not isinstance(body, str):
                raise InputError(f'{path}, line {number}, has no string called "text"')
            yield unwrapped(body.replace("\r\n", "\n"))


def unwrapped(text: str) -> str:
    """Join the lines of hard-wrapped paragraphs. A sentence or paragraph a line is left alone."""
    lines = [line.strip() for line in text.strip().split("\n")]
    broken = [line for line, after in pairwise(lines) if line and after]
    mid_sentence = sum(len(line) <= _WRAP_WIDTH and line[-1] not in ".!?\"'”’)" for line in broken)
    text = "\n".join(lines)
    if 2 * mid_sentence > len(broken):
        text = re.sub(r"(?<!\n)\n(?!\n)", " ", text)
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"[ \t]{2,}", " ", text))


def sample_windows(
    source: CorpusSource, encode: Callable[[str], list[int]], tokens: int, window: int
) -> list[Indices]:
    """About `tokens` tokens. Each document gives an equal share, evenly spaced along it.

    Only one file is in memory at a time, and only what may be used is tokenised.
    """
    files = corpus_files(source)
    passage = window * _CHARACTERS_PER_TOKEN
    lengths = np.array([len(text) for text in documents(files)])
    quotas = _fair_shares(lengths, tokens * _CHARACTERS_PER_TOKEN, passage)
    candidates: list[list[list[int]]] = []
    for text, quota in zip(documents(files), quotas, strict=True):
        if 0 < len(text) <= quota:
            ids = encode(text)
            candidates.append([ids[first : first + window] for first in range(0, len(ids), window)])
        elif quota:
            count = math.ceil(quota / passage)
            starts = (
                max(text.find(" ", at, at + 40), at) for at in _spread(len(text), count, passage)
            )
            candidates.append([encode(text[at : at + passage])[:window] for at in starts])
    candidates = [[ids for ids in windows if len(ids) > 1] for windows in candidates]
    shares = _fair_shares(np.array([sum(map(len, w)) for w in candidates]), tokens, window)
    chosen = [
        np.array(windows[index])
        for windows, share in zip(candidates, shares, strict=True)
        for index in _spread(len(windows), math.ceil(share / window), 1)
    ]
    if not chosen:
        raise InputError("the corpus has no text of two tokens or more")
    return chosen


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
