"""Text made safe and distinct to look at. A byte of a split character is a surrogate escape."""

import unicodedata


def visible(text: str) -> str:
    """Escape whatever would be invisible, or would act on a terminal."""
    return text if text.isprintable() else "".join(map(_character, text))


def token_label(token: str) -> str:
    """As `visible`, and spaces show too, so that no two tokens look alike."""
    label = visible(token.replace("\\", "\\\\")).replace("␣", r"\u2423").replace(" ", "␣")
    is_mark = bool(label) and unicodedata.category(label[0]).startswith("M")
    return "◌" + label if is_mark else label or "∅"


def _character(character: str) -> str:
    code = ord(character)
    if character.isprintable():
        return character
    if 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code - 0xDC00:02x}"
    return f"\\u{code:04x}" if 0x80 <= code <= 0xFF else ascii(character)[1:-1]
