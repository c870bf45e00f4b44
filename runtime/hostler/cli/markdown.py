"""Blocks of Markdown for a pull request's comment. Each ends in a newline.

Text comes from the input, so none of it becomes markup, a link, an emoji or a mention. A `limit` is
the number of rows or lines to show, or None for all.
"""

import re
from collections.abc import Callable, Iterable, Sequence

from hostler.cli.grading import Grade
from hostler.cli.output import redacted, safe

_MARKS = {"success": "✅", "note": "ℹ️", "warning": "⚠️", "failure": "❌"}
_MAX_ROWS = 10
_MAX_TEXT_LENGTH = 400
_MAX_BYTES = 65_000
"""GitHub refuses a comment of over 65,536 characters."""
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$]|^[-+#=]|#$|(?<=\d)[.)](?= |$)")
_AUTOLINK = re.compile(
    r"(?<=@)(?=\S)|(?<=#)(?=\w)|(?<=\bgh-)(?=\d)|(?<=:)(?=//|[-+\w\\]+:)|(?<=www)(?=\.)", re.IGNORECASE
)
"""No backslash stops these, but an empty comment does."""


def fitted(comment: Callable[[int], str]) -> str:
    """The comment with the highest limit at which it can be posted."""
    comments = map(comment, range(_MAX_ROWS, 1, -1))
    return next((each for each in comments if len(each.encode()) <= _MAX_BYTES), None) or comment(1)


def headline(command: str, grade: Grade, verdict: str) -> str:
    """A verdict is never cut, as its end may say what was ignored."""
    verdict = f"{grade.word}, {grade.caveat}. {verdict}" if grade.caveat else verdict
    return f"### {_MARKS[grade.tone]} `hostler {command}`: {_text(verdict, len(safe(verdict)))}\n"


def paragraphs(lines: Sequence[str], limit: int | None) -> str:
    shown = lines[:limit]
    return "\n".join(f"{_text(line)}\n" for line in shown) + _rest(len(lines) - len(shown))


def bullets(lines: Sequence[str], limit: int | None) -> str:
    shown = lines[:limit]
    return "".join(f"- {_text(line)}\n" for line in shown) + _rest(len(lines) - len(shown))


def table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str | int]], limit: int | None) -> str:
    shown = rows[:limit]
    rule = ("--:" if isinstance(cell, int) else "---" for cell in rows[0])
    body = ((f"{cell:,}" if isinstance(cell, int) else _text(cell) for cell in row) for row in shown)
    lines = map(_row, (map(_text, headings), rule, *body))
    return f"**{_text(title)}**\n\n{''.join(lines)}{_rest(len(rows) - len(shown))}"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def _rest(count: int) -> str:
    return f"\nAnd {count:,} more.\n" if count else ""


def _text(text: str, max_length: int = _MAX_TEXT_LENGTH) -> str:
    line = redacted(safe(text)).strip()
    cut = line if len(line) <= max_length else f"{line[:max_length]}…"
    return _AUTOLINK.sub("<!---->", _MARKUP.sub(r"\\\g<0>", cut))
