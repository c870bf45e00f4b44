"""How a fault in an object is worded: the object, then the field, then what is wrong."""

import re

import msgspec

from hostler.errors import InputError
from hostler.objects import Object

_MAX_SHOWN = 500
_HINTS = (
    (re.compile(r"expected `str( \| null)?`, got `(int|float|bool)`"), "; put the value in quotes"),
    (re.compile(r"expected `int( \| null)?`, got `str`"), "; write a whole number, without quotes"),
    (re.compile(r"expected `bool( \| null)?`, got `str`"), "; write true or false, without quotes"),
    (re.compile(r"expected `array( \| null)?`, got `object`"), "; start each item of a list with '- '"),
)
_FORMS = {
    "attributes": "; give its type, as in {string: a100} or {int: 1}",
    "capacity": "; write it as {value: 80Gi}",
}


class FieldError(Exception):
    """A fault at a path that grows as the error passes outwards."""

    def __init__(self, path: str, problem: str) -> None:
        self.path, self.problem = path, problem

    @classmethod
    def from_decoder(cls, error: msgspec.ValidationError) -> "FieldError":
        problem, _, path = str(error).partition(" - at `$")
        problem = problem[0].lower() + problem[1:]
        hint = next((hint for pattern, hint in _HINTS if pattern.fullmatch(problem)), "")
        if problem.startswith("expected `object`"):
            hint = next((form for field, form in _FORMS.items() if path.endswith(f".{field}[...]`")), hint)
        return cls(path.removesuffix("`").removeprefix("."), problem + hint)

    def under(self, parent: str) -> "FieldError":
        dot = "." if self.path and not self.path.startswith("[") else ""
        return FieldError(f"{parent}{dot}{self.path}", self.problem)

    def about(self, subject: str) -> InputError:
        return InputError(": ".join(filter(None, (subject, printable(self.path), printable(self.problem)))))


def describe(obj: Object) -> str:
    return f"{type(obj).__name__} {printable(obj.key)}"


def printable(text: str) -> str:
    """Text from the input, cut to a sane length, with control codes spelt out."""
    shown = text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."
    return shown if shown.isprintable() else repr(shown)[1:-1]
