"""The waiting jobs of the profiles that have a plugin to dispatch them.

An order such as fair share changes with every placement, so no sort key can give it. The cycle therefore gets
the whole backlog, and the plugin picks under the lease. Jobs that it passes over stay where they are, at no
cost to the queue, and only those that it tries go in flight.
"""

from collections.abc import Sequence, Set

import msgspec

from hostler.framework.backlog import WaitingJob
from hostler.framework.events import Change, Event, pod_changed
from hostler.scheduling.rules import GroupKey
from hostler.scheduling.waiting import Entry, Stage
from hostler.snapshot.pod_info import PodInfo

_REVIEW_S = 60.0


class Dispatch(msgspec.Struct, frozen=True):
    """One profile's backlog, for one batch. Jobs that are `backing_off` from an error may not be tried."""

    profile: str
    waiting: Set[WaitingJob]
    ready: Set[WaitingJob]
    backing_off: Set[WaitingJob]
    groups: dict[WaitingJob, GroupKey]
    failed: Set[WaitingJob]


class Dispatched(msgspec.Struct, frozen=True):
    """What became of a `Dispatch`. Unless it `is_complete`, the plugin had more to try."""

    profile: str
    tried: list[PodInfo]
    is_complete: bool


class ProfileBacklog:
    """In `rounds`, news counts only from the next round on.

    A pod that the dispatching plugin itself has refused is not parked, as only that plugin knows when to try
    again. It is ready again after any news.
    """

    def __init__(self, profile: str, *, rounds: bool) -> None:
        self._profile, self._rounds = profile, rounds
        self._members: dict[GroupKey | str, dict[str, Entry]] = {}
        self._jobs: dict[GroupKey | str, WaitingJob] = {}
        self._changed: set[GroupKey | str] = set()
        self._refused: dict[str, GroupKey | str] = {}
        self._waiting, self._ready, self._backing_off = (
            set[WaitingJob](),
            set[WaitingJob](),
            set[WaitingJob](),
        )
        self._failed: set[WaitingJob] = set()
        self._groups: dict[WaitingJob, GroupKey] = {}
        self._has_news = self._has_news_next_round = self.is_due = False
        self._taken_at = 0.0

    def add(self, entry: Entry) -> None:
        self._members.setdefault(_key(entry), {})[entry.pod.uid] = entry
        self.note(entry)

    def remove(self, entry: Entry) -> None:
        del self._members[key := _key(entry)][entry.pod.uid]
        if not self._members[key]:
            del self._members[key]
        if key in self._jobs or key in self._members:
            self._changed.add(key)
        else:
            self._changed.discard(key)
        self._refused.pop(entry.pod.uid, None)

    def note(self, entry: Entry) -> None:
        """Its stage or its pod has changed."""
        self._changed.add(_key(entry))

    def refuse(self, entry: Entry) -> None:
        self._refused[entry.pod.uid] = _key(entry)

    @property
    def has_refused(self) -> bool:
        return bool(self._refused)

    def hear_news(self) -> None:
        if self._rounds:
            self._has_news_next_round = True
        else:
            self._has_news = self.is_due = bool(self._members or self._jobs)

    def begin_round(self) -> None:
        if self._has_news_next_round:
            self._has_news_next_round = False
            self._has_news = self.is_due = bool(self._members or self._jobs)

    def review_at(self) -> float | None:
        """What the plugin decides may depend on the time alone."""
        return self._taken_at + _REVIEW_S if self._waiting and not self.is_due else None

    def take(self, now: float) -> Dispatch | None:
        """None if no job waits, and the plugin knows that."""
        had_jobs = bool(self._waiting)
        if self._has_news:
            self._changed.update(self._refused.values())
            self._refused.clear()
        for key in self._changed:
            self._update(key)
        self._changed.clear()
        self._has_news, self.is_due, self._taken_at = False, False, now
        if not (had_jobs or self._waiting):
            return None
        return Dispatch(
            self._profile,
            frozenset(self._waiting),
            frozenset(self._ready),
            frozenset(self._backing_off),
            dict(self._groups),
            frozenset(self._failed),
        )

    def _update(self, key: GroupKey | str) -> None:
        entries = [each for each in self._members.get(key, {}).values() if each.stage is not Stage.IN_FLIGHT]
        if job := self._jobs.pop(key, None):
            for jobs in self._waiting, self._ready, self._backing_off, self._failed:
                jobs.discard(job)
            self._groups.pop(job, None)
        if not entries:
            return
        entries.sort(key=lambda entry: entry.turn)
        pods = tuple(entry.pod for entry in entries)
        if job is None or not _are_same(job.pods, pods):
            job = WaitingJob(key if isinstance(key, str) else key[2], pods, entries[0].turn)
        self._jobs[key] = job
        self._waiting.add(job)
        if not isinstance(key, str):
            self._groups[job] = key
        if not self._rounds and any(entry.stage is Stage.PENALTY for entry in entries):
            self._backing_off.add(job)
        elif any(entry.stage is Stage.BACKLOG and entry.pod.uid not in self._refused for entry in entries):
            self._ready.add(job)
            if any(entry.failures and (entry.refusal is None or entry.refusal.error) for entry in entries):
                self._failed.add(job)


class Backlogs(dict[str, ProfileBacklog]):
    """By profile."""

    def hear_news(self) -> None:
        for backlog in self.values():
            backlog.hear_news()

    def hear_own(self, events: Sequence[object]) -> None:
        """What a batch did. Its placements are no news to a plugin, unless that has refused other pods."""
        for backlog in self.values():
            changes = (each for each in events if isinstance(each, Change))
            if any(backlog.has_refused or each.event is not Event.POD_ADDED for each in changes):
                backlog.hear_news()

    def begin_round(self) -> bool:
        """Returns whether any is due."""
        for backlog in self.values():
            backlog.begin_round()
        return any(backlog.is_due for backlog in self.values())

    def take(self, now: float) -> Dispatch | None:
        """They take turns."""
        for name, backlog in self.items():
            if backlog.is_due and (jobs := backlog.take(now)):
                self[name] = self.pop(name)
                return jobs
        return None

    def next_review(self) -> float | None:
        return min((at for backlog in self.values() if (at := backlog.review_at()) is not None), default=None)

    def review(self, now: float) -> None:
        for backlog in self.values():
            if (at := backlog.review_at()) is not None and at <= now:
                backlog.hear_news()


def _key(entry: Entry) -> GroupKey | str:
    return entry.group or entry.pod.uid


def _are_same(old: tuple[PodInfo, ...], new: tuple[PodInfo, ...]) -> bool:
    return len(old) == len(new) and all(
        a is b or (a.uid == b.uid and not pod_changed(a, b)) for a, b in zip(old, new, strict=True)
    )
