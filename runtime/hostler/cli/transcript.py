"""What the running command was asked, has said, and has left unchecked."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from hostler.wording import some


@dataclass
class Transcript:
    arguments: list[str] = field(default_factory=list)
    inputs: list[tuple[str, str]] = field(default_factory=list)
    """Each with the flag that named it."""
    unchecked: list[str] = field(default_factory=list)
    """Objects whose pods or devices are unknown."""
    allows_unchecked: bool = False
    refused: list[str] = field(default_factory=list)
    """The parts of the input that a quota refuses, which no flag accepts."""
    versions: list[str] = field(default_factory=list)
    """Of Kubernetes, that the answer follows. Any others are not checked."""
    has_named_versions: bool = False
    said: dict[str, None] = field(default_factory=dict)
    """Every warning, note and log line so far, once and in order."""

    def record(self, *lines: str) -> None:
        self.said |= dict.fromkeys(lines)

    @property
    def versions_in_words(self) -> str:
        return " and ".join(dict.fromkeys(self.versions))

    @property
    def failures(self) -> list[str]:
        """While there is one, no answer is a yes."""
        return [*self.refused, *filter(None, [self.refusal])]

    @property
    def refusal(self) -> str | None:
        if self.allows_unchecked or not self.unchecked:
            return None
        return f"not checked: {some(self.unchecked)}; --allow-unchecked accepts that"


_CURRENT: ContextVar[Transcript] = ContextVar("transcript")


def start() -> Transcript:
    """A new one, shared by the tasks that start after this."""
    _CURRENT.set(record := Transcript())
    return record


def current() -> Transcript:
    return _CURRENT.get(Transcript())
