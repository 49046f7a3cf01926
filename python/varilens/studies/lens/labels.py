"""A few words for an axis, from the tokens that it reads and writes."""

from collections import Counter
from collections.abc import Sequence

from varilens.core.visible import token_label

_MIXED = 0.4  # if the tokens shown are under this share of the highest, the label says so


def label_of(highest: Sequence[str], promoted: Sequence[str]) -> str:
    """The commonest of the tokens that score highest, then an arrow and the most promoted."""
    read = _commonest(highest)[:3]
    shown = [token for token, _ in read]
    if sum(count for _, count in read) < _MIXED * len(highest):
        shown.append("…")
    written = [token for token, _ in _commonest(promoted, by_count=False)[:2]]
    return " → ".join(" · ".join(part) for part in (shown, written) if part)


def _commonest(tokens: Sequence[str], by_count: bool = True) -> list[tuple[str, int]]:
    """Each token's label and count, as one with its variants in spacing and case."""
    keys = [token.strip(" ").lower() for token in tokens]
    spelling = dict(zip(reversed(keys), reversed(tokens), strict=True))
    counts = Counter(keys)
    ordered = counts.most_common() if by_count else counts.items()
    return [(token_label(spelling[key].strip(" ") or spelling[key]), n) for key, n in ordered]
