"""What stands against an answer, for readers who see neither standard error nor the exit status."""

from typing import Literal, NamedTuple

from hostler.cli import transcript
from hostler.cli.answer import Answer
from hostler.cli.output import counted, redacted, safe

_KINDS = {"critical": "failure", "error": "failure", "warning": "warning", "note": "note"}


def messages(answer: Answer) -> dict[str, list[str]]:
    """The answer's failures and all that went to standard error, by kind, with the gravest first."""
    failures = dict.fromkeys(answer.failures)
    by_kind = {"failure": [*failures], "warning": [], "note": []}
    for line in transcript.current().said:
        level, _, text = line.partition(": ")
        kind, text = (_KINDS[level], text) if level in _KINDS else ("note", line)
        if text not in failures:
            by_kind[kind].append(text)
    return {kind: [redacted(safe(line)) for line in lines] for kind, lines in by_kind.items()}


class Grade(NamedTuple):
    """Such as "Yes", "with 2 warnings". Only a yes with no `caveat` is a success."""

    tone: Literal["success", "note", "warning", "failure"]
    word: str
    caveat: str = ""


def grade(answer: Answer) -> Grade:
    if not answer.is_yes:
        return Grade("failure", "Incomplete" if answer.only_measures else "No")
    said, word = messages(answer), "Done" if answer.only_measures else "Yes"
    against = [counted(len(said[kind]), kind) for kind in ("failure", "warning") if said[kind]]
    if answer.waivers:
        against.append("checks turned off")
    if against:
        return Grade("warning", word, f"with {' and '.join(against)}")
    return Grade("note" if answer.only_measures else "success", word)
