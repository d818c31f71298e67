"""Errors caused by user input. Each message is one line that gives the cause, its location and the fix.

A message names a parameter in backticks, as `min_count` or `overwrite=True`. The command line prints those as options.
"""

from collections.abc import Callable


class Kw2vError(ValueError):
    """Invalid input, an invalid setting, or an unusable file. The message gives the cause and the fix."""


class UnknownWordError(Kw2vError, KeyError):
    """A word is not in the vocabulary."""

    def __init__(self, message: str, get_hint: Callable[[], str] = str) -> None:
        super().__init__(message)
        # Evaluated lazily: finding similar spellings is slow, and a caller that catches the error rarely prints it.
        self._get_hint = get_hint

    def __str__(self) -> str:
        return f"{self.args[0]} {self._get_hint()}".strip()

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (str(self),)


class UnknownParameterError(Kw2vError, TypeError):
    """A call received an unknown keyword argument."""


def format_value(value: object, max_length: int = 40) -> str:
    """Quote and truncate `value` for a message. Backticks are replaced, since they would mark a parameter name."""
    text = str(value).replace("`", "ˋ")
    return repr(text if len(text) <= max_length else text[:max_length] + "…")


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or plural of `noun`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
