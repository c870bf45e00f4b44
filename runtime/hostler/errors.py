"""The error for input that the user must mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """A file, object, profile or argument is wrong. The text says which, where and why."""


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, or else all of them."""
    by_lowered = {choice.lower(): choice for choice in valid}
    if close := get_close_matches(name.lower(), by_lowered, n=1):
        return f"; did you mean {by_lowered[close[0]]!r}?"
    return (
        f"; expected one of: {', '.join(sorted(by_lowered.values()))}" if by_lowered else "; none is expected"
    )
