"""A plugin's answer. A rejection is a value; an exception means that the plugin is at fault."""

import enum
from typing import ClassVar

import msgspec


class Code(enum.Enum):
    OK = enum.auto()
    UNSCHEDULABLE = enum.auto()
    UNRESOLVABLE = enum.auto()
    ERROR = enum.auto()
    SKIP = enum.auto()
    WAIT = enum.auto()


class Status(msgspec.Struct, frozen=True, cache_hash=True):
    """A plugin's answer. Make one with the class methods. Wherever one is expected, None means `OK`."""

    OK: ClassVar["Status"]
    SKIP: ClassVar["Status"]
    """From ``pre_filter`` or ``pre_score``: leave out my filter or score. From ``bind``: ask the next."""

    code: Code
    reasons: tuple[str, ...] = ()
    timeout_s: float = 0.0
    detail: str = ""
    """For a rejection from ``pre_filter``: sentences to add to the pod's message."""

    def __post_init__(self) -> None:
        # Raised here, a mistake is the plugin's failure. Later it would be the scheduler's.
        for text in self.detail, *self.reasons:
            if not isinstance(text, str):
                raise TypeError(f"a reason must be a string, not {text!r}")

    @classmethod
    def unschedulable(cls, *reasons: str) -> "Status":
        """Reject the pod. Evicting other pods might make it fit."""
        return cls(Code.UNSCHEDULABLE, reasons)

    @classmethod
    def unresolvable(cls, *reasons: str) -> "Status":
        """Reject the pod. Evicting other pods would not help, so preemption need not try."""
        return cls(Code.UNRESOLVABLE, reasons)

    @classmethod
    def error(cls, *reasons: str) -> "Status":
        """The question could not be answered. The pod is tried again after its backoff."""
        return cls(Code.ERROR, reasons)

    @classmethod
    def wait(cls, timeout_s: float) -> "Status":
        """From ``permit``: hold the pod until it is allowed, and reject it after this long."""
        return cls(Code.WAIT, timeout_s=float(timeout_s))

    @property
    def rejects(self) -> bool:
        return self.code is Code.UNSCHEDULABLE or self.code is Code.UNRESOLVABLE

    @property
    def message(self) -> str:
        return ", ".join(self.reasons)


Status.OK = Status(Code.OK)
Status.SKIP = Status(Code.SKIP)
