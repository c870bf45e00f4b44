"""Where the queue's pods are. Each is in exactly one stage:

=========  ===================================  ===========================================================
stage      it is                                it leaves
=========  ===================================  ===========================================================
HELD       waiting for the queue to open        on `admit`
ACTIVE     next, by sort key and then by turn   in a batch
BACKLOG    for a plugin to pick, not ACTIVE     when that plugin has had it tried
IN_FLIGHT  being tried or bound                 on a rejection or a release; never on an update
PARKED     unschedulable, or gated              on an event that could help, an update, or after 5 minutes
BACKOFF    woken too soon after its last try    when its time is up, or when nothing else waits
PENALTY    backing off from an error            when its time is up
=========  ===================================  ===========================================================

A pod moves by leaving its stage, which puts it in flight, and then entering another.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from sortedcontainers import SortedList

from hostler.framework.plugin import Plugin
from hostler.scheduling.backlog import Backlogs, ProfileBacklog
from hostler.scheduling.parking import Parking
from hostler.scheduling.rules import GroupKey
from hostler.scheduling.waiting import Entry, QueueStatistics, Stage, Traffic
from hostler.snapshot.pod_info import PodInfo

_TIMED = (Stage.PENALTY, Stage.BACKOFF, Stage.PARKED)


class Stages:
    """`entries` has every pod by UID, `groups` each group's members, and `backlogs` jobs by profile."""

    def __init__(self, *, rounds: bool) -> None:
        self._rounds = rounds
        self.backlogs = Backlogs()
        self._in_backlog: dict[str, Entry] = {}
        self.entries: dict[str, Entry] = {}
        self.groups: dict[GroupKey, dict[str, Entry]] = {}
        self.parking, self.traffic = Parking(), Traffic()
        self._held: dict[str, Entry] = {}
        self._gated: set[str] = set()
        self._lists: dict[Stage, SortedList[Any]] = {stage: SortedList() for stage in (Stage.ACTIVE, *_TIMED)}

    def hold(self, entry: Entry) -> None:
        entry.stage, self._held[entry.pod.uid] = Stage.HELD, entry

    def enter(self, entry: Entry, stage: Stage, key: object) -> None:
        """`key` is the sort key of an active pod, and for any other the time when it is due."""
        entry.position = key, entry.turn, entry.pod.uid
        self._lists[stage].add(entry.position)
        entry.stage = stage
        self.traffic.entered[self.traffic.cause, stage] += 1

    def enter_backlog(self, entry: Entry) -> ProfileBacklog:
        entry.stage, self._in_backlog[entry.pod.uid] = Stage.BACKLOG, entry
        self.traffic.entered[self.traffic.cause, Stage.BACKLOG] += 1
        return self.backlogs[entry.backlog or ""]

    def enter_empty(self, entries: Sequence[Entry], keys: Sequence[object]) -> bool:
        """Make them all active in one step. False, with no change, if any are or their keys will not sort."""
        if self._lists[Stage.ACTIVE]:
            return False
        positions = [(key, entry.turn, entry.pod.uid) for entry, key in zip(entries, keys, strict=True)]
        try:
            self._lists[Stage.ACTIVE] = SortedList(positions)
        except (TypeError, ValueError):
            return False
        for entry, position in zip(entries, positions, strict=True):
            entry.stage, entry.position = Stage.ACTIVE, position
        self.traffic.entered[self.traffic.cause, Stage.ACTIVE] += len(entries)
        return True

    def park(self, entry: Entry, wakers: Sequence[Plugin | None], until: float, *, gated: bool) -> None:
        self.parking.add(entry.pod, wakers)
        if gated:
            self._gated.add(entry.pod.uid)
        self.enter(entry, Stage.PARKED, until)

    def leave(self, entry: Entry) -> None:
        if entry.backlog is not None:
            self.backlogs[entry.backlog].note(entry)
        if entry.stage is Stage.HELD:
            del self._held[entry.pod.uid]
        elif entry.stage is Stage.BACKLOG:
            del self._in_backlog[entry.pod.uid]
        elif entry.stage is not Stage.IN_FLIGHT:
            self._lists[entry.stage].remove(entry.position)
        if entry.stage is Stage.PARKED:
            self.parking.remove(entry.pod.uid)
            self._gated.discard(entry.pod.uid)
        entry.stage = Stage.IN_FLIGHT

    def take_held(self) -> list[Entry]:
        """The caller must have each enter a stage."""
        held, self._held = list(self._held.values()), {}
        return held

    def take_next(self, limit: int) -> list[Entry]:
        """Put the first active pods in flight, or if there are none, the first that are backing off."""
        source = self._lists[Stage.ACTIVE] or self._lists[Stage.BACKOFF]
        taken = [self.entries[position[-1]] for position in source.islice(0, limit)]
        del source[:limit]
        for entry in taken:
            entry.stage, entry.changed_in_flight = Stage.IN_FLIGHT, False
        return taken

    def peer_count(self, pod: PodInfo, limit: int) -> int:
        """How many of the first active pods are of this one's priority, and in no group.

        None count while another that is as urgent is parked or held, as it might come between them.
        """
        others = (self.entries[uid].pod for uid in (*self.parking, *self._held) if uid != pod.uid)
        if any(other.priority >= pod.priority for other in others):
            return 0
        first = (self.entries[position[-1]] for position in self._lists[Stage.ACTIVE].islice(0, limit))
        return len([*takewhile(lambda entry: not entry.group and entry.pod.priority == pod.priority, first)])

    def join(self, entry: Entry, group: GroupKey | None, backlog: str | None = None) -> None:
        if entry.backlog is not None:
            self.backlogs[entry.backlog].remove(entry)
        if entry.group is not None:
            del self.groups[entry.group][entry.pod.uid]
            if not self.groups[entry.group]:
                del self.groups[entry.group]
        entry.group, entry.backlog = group, backlog
        if group is not None:
            self.groups.setdefault(group, {})[entry.pod.uid] = entry
        if backlog is not None:
            if backlog not in self.backlogs:
                self.backlogs[backlog] = ProfileBacklog(backlog, rounds=self._rounds)
            self.backlogs[backlog].add(entry)

    def has_active(self) -> bool:
        return bool(self._lists[Stage.ACTIVE])

    def next_due(self) -> float | None:
        return min((waiting[0][0] for stage in _TIMED if (waiting := self._lists[stage])), default=None)

    def due(self, now: float) -> Iterator[Entry]:
        """The pods whose time is up. The caller must have each leave before asking for the next."""
        for stage in _TIMED:
            while (waiting := self._lists[stage]) and waiting[0][0] <= now:
                yield self.entries[waiting[0][-1]]

    def statistics(self) -> QueueStatistics:
        passed_over = sum(entry.refusal is not None for entry in self._in_backlog.values())
        active = len(self._lists[Stage.ACTIVE]) + len(self._held) + len(self._in_backlog) - passed_over
        backoff = len(self._lists[Stage.BACKOFF]) + len(self._lists[Stage.PENALTY])
        parked, gated = len(self.parking) + passed_over, len(self._gated)
        return QueueStatistics(
            active, backoff, parked - gated, gated, len(self.entries) - active - backoff - parked
        )
