"""From what a user asks about to exactly one token."""

from collections.abc import Sequence

from varilens.core.checks import whole_number
from varilens.core.errors import InputError
from varilens.core.visible import token_label
from varilens.models.access import plain_ids
from varilens.models.model import Model


def token_of(model: Model, texts: Sequence[str], asked: str | int, what: str) -> int:
    """The id of the token that is asked for. `texts` spells every id."""
    if not isinstance(asked, str):
        return whole_number(asked, what, 0, len(texts) - 1)
    if not asked:
        raise InputError(f"{what} is empty; give one token, such as ' Paris'")
    ids = plain_ids(model, asked)
    if len(ids) == 1 and texts[ids[0]] == asked:
        return ids[0]
    if asked in texts:  # SentencePiece puts a space before whatever it encodes
        return texts.index(asked)
    if len(ids) == 1 and texts[ids[0]].strip().casefold() == asked.strip().casefold():
        return ids[0]
    pieces = " | ".join(token_label(texts[index]) for index in ids[:12]) + " | …" * (len(ids) > 12)
    if f" {asked}" in texts:
        cure = f"with its leading space, {f' {asked}'!r} is one"
    elif len(ids) > 1:
        cure = f"give its first, {texts[ids[0]]!r}, or move all but its last into the text"
    else:
        cure = "give one that the model has"
    raise InputError(f"{what} {asked!r:.60} is not one token, but reads as {pieces or '∅'}; {cure}")


def spaced_form(model: Model, texts: Sequence[str], asked: str | int | None) -> int | None:
    """The token that is this word with a space before it, if there is one."""
    if not isinstance(asked, str) or not asked[0].isalnum():
        return None
    return next(
        (index for index in plain_ids(model, f" {asked}") if texts[index] == f" {asked}"), None
    )
