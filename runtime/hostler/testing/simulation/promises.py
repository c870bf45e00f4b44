"""What waiting jobs are told of their reservations, and whether they start by then."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import anyio

from hostler.objects import Pod, seconds_of
from hostler.testing.simulation.rules import job_of, priority_of

HAS_NODES, HAS_QUOTA = "It has reserved", "keeps quota for it"
REVIEW_S = 60.0
"""Waiting jobs are looked at this often, though nothing happens."""

_IS_INCOMPLETE = "waits for the rest of its gang"
_EXPECTED = re.compile(r"is expected to start by (\S+Z)")
_TERMINATION_S = 32.0
"""An expected start leaves out the time that pods take to go."""


class Reservation(NamedTuple):
    """`needed` of the `pods` are to start on these nodes. `start_s` is infinite if it is unknown."""

    pods: Sequence[Pod]
    needed: int
    nodes: frozenset[str]
    start_s: float


class Promises:
    """They are held to from `calm_from_s` on. Until then, faults may delay anything.

    The cluster's clock may be a little ahead of a scheduler's, so the event loop's tells instants apart.
    """

    def __init__(self, note: Callable[[str, str], None]) -> None:
        self._note, self.calm_from_s = note, math.inf
        self._due: dict[str, tuple[Pod, float]] = {}  # by job
        self._started_s: dict[str, float] = {}
        self._unserved_since: dict[str, float] = {}
        self._holder, self._voided_s = "", -math.inf

    def told(self, pod: Pod, message: str, now_s: float) -> None:
        if _IS_INCOMPLETE in message:  # its running members have been evicted
            self._due.pop(job_of(pod), None)
        if HAS_NODES not in message or self._started_s.get(job_of(pod)) == anyio.current_time():
            return
        if job_of(pod) != self._holder:
            self._holder = job_of(pod)
            self._note("reserved", f"for {pod.key}")
        if (
            now_s >= self.calm_from_s
            and anyio.current_time() > self._voided_s
            and (expected := _EXPECTED.search(message))
        ):
            _, earlier_s = self._due.get(job_of(pod), (pod, math.inf))
            self._due[job_of(pod)] = pod, min(seconds_of(expected[1]), earlier_s)

    def started(self, pod: Pod) -> None:
        """The members that its try left out are told what held until then."""
        self._started_s[job_of(pod)] = anyio.current_time()
        if self._due.pop(job_of(pod), None):
            self._note("started as promised", pod.key)

    def void(self) -> None:
        """A job has passed that may do so regardless. The messages of its batch do not count it yet."""
        self._due, self._voided_s = {}, anyio.current_time()

    def outranked_by(self, is_rival: Callable[[Pod], bool], pod: Pod) -> None:
        """A job of higher priority takes its queue's reservation over, or blocks a strict queue."""
        for job, (holder, _) in list(self._due.items()):
            if is_rival(holder) and priority_of(pod) > priority_of(holder):
                del self._due[job]

    def starving(self, unserved: Sequence[str], now_s: float) -> Iterator[str]:
        """These pods are overdue, in queues where nothing is reserved. That may last until a review."""
        self._unserved_since = {key: self._unserved_since.get(key, now_s) for key in unserved}
        for key, since_s in self._unserved_since.items():
            if now_s - since_s >= REVIEW_S:
                yield f"{key} is overdue, and nothing is reserved in its queue"

    def broken(self, now_s: float) -> Iterator[str]:
        for pod, start_s in self._due.values():
            if now_s > start_s + _TERMINATION_S:
                yield f"{pod.key} still waits {now_s - start_s:.0f} s after its expected start"
