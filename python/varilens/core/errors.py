"""What varilens raises and warns with."""

import warnings


class InputError(ValueError):
    """Something given to varilens cannot be used. The message names the cause and the cure."""


class UnsupportedError(InputError):
    """A model is sound, but uses something that the native backend does not implement."""


class VarilensWarning(UserWarning):
    """A result was produced, but it needs a second look."""


def warn(message: str) -> None:
    warnings.warn(message, VarilensWarning, stacklevel=3)


def cause_of(error: Exception) -> str:
    """A library's error on one line, to quote in ours."""
    return " ".join(str(error).split()) or type(error).__name__
