"""Pending pods, grouped by why they wait."""

import re
from collections import defaultdict
from collections.abc import Iterable

import msgspec

_COUNTED_REASONS = re.compile(r"0/\d+ nodes are available: \d+ (.*?)\.(?: |$)")
_NEXT_COUNT = re.compile(r", \d+ ")
_PREAMBLE = re.compile(r"0/\d+ nodes are available: ")
_PREEMPTION = re.compile(r" (?:no new claims to deallocate, )?preemption: .*?\.(?= |$)")
_ORDINAL = re.compile(r"(?<=\w)-\d+\b")


class Refusal(msgspec.Struct, frozen=True, gc=False):
    pod: str
    message: str
    plugins: frozenset[str] = frozenset()


class PendingCause(msgspec.Struct, frozen=True):
    """Why `count` pods wait. `pods` are the first few, and `message` and `plugins` are those of the last."""

    cause: str
    message: str
    plugins: list[str]
    count: int
    pods: list[str]


def group_by_cause(
    refused: Iterable[Refusal], pod_limit: int, *, concise: bool = False
) -> list[PendingCause]:
    """The commonest comes first. A message without filters' reasons is its own cause, or if `concise`, is
    that without what it says of preemption, and with one name for ``db-1`` and ``db-2``."""
    by_message: defaultdict[str, list[Refusal]] = defaultdict(list)
    for each in refused:
        by_message[each.message].append(each)
    by_cause: defaultdict[str, list[Refusal]] = defaultdict(list)
    for message, pods in by_message.items():
        by_cause[_reasons(message) or (_shortened(message) if concise else message)] += pods
    return [
        PendingCause(
            cause, pods[-1].message, sorted(pods[-1].plugins), len(pods), [p.pod for p in pods[:pod_limit]]
        )
        for cause, pods in sorted(by_cause.items(), key=lambda group: -len(group[1]))
    ]


def _reasons(message: str) -> str:
    """The filters' reasons, without the counts of nodes, which drift and also decide the reasons' order."""
    found = _COUNTED_REASONS.match(message)
    return ", ".join(sorted(_NEXT_COUNT.split(found[1]))) if found else ""


def _shortened(message: str) -> str:
    return _ORDINAL.sub("-*", _PREAMBLE.sub("", _PREEMPTION.sub("", message)))
