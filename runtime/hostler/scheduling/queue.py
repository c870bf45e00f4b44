"""The pods that wait to be scheduled, and the news that moves them between `stages`.

In `rounds`, as offline, time plays no part. New and woken pods are held until the next `admit`, a pod keeps
its first turn for good, and a preemption ends the round, so the order is the same whatever the timing.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

from hostler.framework.events import Change, Event, pod_changed
from hostler.framework.settings import Settings
from hostler.scheduling.backlog import Dispatch, Dispatched
from hostler.scheduling.outcomes import Decision, Rejection
from hostler.scheduling.routing import Routing
from hostler.scheduling.rules import Group, GroupKey, QueueRules
from hostler.scheduling.stages import Stages
from hostler.scheduling.waiting import Entry, QueueStatistics, Stage, Waiting
from hostler.snapshot.pod_info import PodInfo

_REST_PER_COST, _MAX_REST_S = 9, 60.0


class SchedulingQueue:
    """It starts closed. One batch is out at a time. `on_gated` hears of each pod that may not be tried."""

    def __init__(
        self,
        rules: QueueRules,
        settings: Settings,
        on_gated: Callable[[Sequence[Decision]], None] = lambda decisions: None,
        *,
        rounds: bool = False,
    ) -> None:
        self._stages, self._rounds = Stages(rounds=rounds), rounds
        self._backlogs, self._is_dispatching = self._stages.backlogs, False
        self._routing = Routing(self._stages, rules, settings, on_gated, rounds=rounds)
        self._entries, self.traffic = self._stages.entries, self._stages.traffic
        self._open = False
        self._first_priority: int | None = None  # since it was last opened
        self._missed: list[tuple[int, Sequence[Change]]] | None = None  # while a batch is out
        self._to_repeat: list[Callable[[float], None]] = []  # once it is back
        self.former_turns: dict[str, int] | None = None
        """If it is set, each pod that is removed leaves its turn here, by UID."""

    def put(self, pod: PodInfo, now: float, turn: int = -1) -> None:
        """Add a pending pod, or update one. In rounds, one that comes back may bring its `turn` along."""
        entry = self._entries.get(pod.uid)
        self.traffic.cause = "UnschedulablePodAdd" if entry is None else "UnschedulablePodUpdate"
        if entry is None:
            entry = self._entries[pod.uid] = Entry(pod, turn=turn)
            self._routing.activate(entry, now)
            return
        changed, entry.pod = pod_changed(entry.pod, pod), pod
        if changed and entry.stage is Stage.IN_FLIGHT:
            entry.changed_in_flight = True
        elif changed and entry.stage is Stage.ACTIVE and not self._rounds:
            self._stages.leave(entry)
            self._routing.enqueue([entry], now, keep_turn=True)
        elif changed and entry.stage is not Stage.PENALTY:
            self._stages.leave(entry)
            self._routing.retry(entry, now)
        elif changed and entry.backlog is not None:
            self._backlogs[entry.backlog].note(entry)

    def remove(self, uid: str) -> None:
        """The pod was bound or deleted. An unknown one is no error."""
        if entry := self._entries.pop(uid, None):
            if self.former_turns is not None:
                self.former_turns[uid] = entry.turn
            if entry.stage is not Stage.IN_FLIGHT:
                self._stages.leave(entry)
                if entry.backlog is not None:
                    self._backlogs[entry.backlog].hear_news()
            elif self.traffic.on_leaving and entry.first_active_at is not None:
                self.traffic.on_leaving(entry.failures + 1, entry.first_active_at)
            if entry.group or entry.backlog is not None:
                self._stages.join(entry, None)

    def admit(self, now: float, *, in_order: bool = False) -> bool:
        """Open the queue, or begin a round. Returns whether any pod can be tried.

        With `in_order`, new pods take their turns in the order in which they were put.
        """
        held = self._stages.take_held()
        # Later arrivals come from controllers that run side by side, so only their names give a stable order.
        by_name = self._rounds and self._routing.has_opened
        if not in_order:
            held.sort(key=lambda e: e.pod.key if by_name else e.pod.pod.metadata.creation_timestamp or "~")
        self._open = self._routing.has_opened = True
        self.traffic.cause = "UnschedulablePodAdd"
        self._routing.enqueue(held, now)
        self._first_priority = None
        return self._backlogs.begin_round() or self._stages.has_active()

    def close(self) -> None:
        """Hand out nothing more until `admit`."""
        self._open = False

    def take(self, limit: int) -> list[PodInfo | Group]:
        """The next batch, which may be empty. A pod of a group brings all the members that wait."""
        batch: list[PodInfo | Group] = []
        while self._open and not batch and (entries := self._stages.take_next(limit)):
            in_batch, gathered = set(entries), set()
            for entry in entries:
                if entry.group is None:
                    batch.append(entry.pod)
                elif entry.group not in gathered:
                    gathered.add(entry.group)
                    batch += self._gather(entry.group, in_batch)
        if batch:
            self._missed, self._is_dispatching = [], False
            if self._first_priority is None:
                self._first_priority = (
                    batch[0].pods[0] if isinstance(batch[0], Group) else batch[0]
                ).priority
        return batch

    def take_backlog(self, now: float) -> Dispatch | None:
        """A batch for a dispatching plugin. Those take turns with each other, and with `take`."""
        if not self._open or (self._is_dispatching and self._stages.has_active()):
            return None
        if jobs := self._backlogs.take(now):
            self._missed, self._is_dispatching = [], True
        return jobs

    def take_back(self, dispatched: Dispatched) -> None:
        """Call it before `finish`. The pods that were tried go in flight only now."""
        self._backlogs[dispatched.profile].is_due |= not dispatched.is_complete
        for pod in dispatched.tried:
            if entry := self._entries.get(pod.uid):
                self._stages.leave(entry)
                entry.changed_in_flight |= pod_changed(pod, entry.pod)

    def take_peers(self, pod: PodInfo, limit: int) -> list[PodInfo]:
        """After this pod's nomination has ended a round, a batch of those that are sure to be tried next.

        A more urgent pod of this round might yet be followed by another, from the same controller.
        """
        is_sure = self._routing.rules.is_by_priority and self._first_priority == pod.priority
        if not (count := self._stages.peer_count(pod, limit) if is_sure else 0):
            return []
        self._missed = []
        return [entry.pod for entry in self._stages.take_next(count)]

    def _gather(self, key: GroupKey, in_batch: set[Entry]) -> list[Group]:
        """Nothing while a member backs off from an error. The others would only repeat it at once."""
        members = [
            entry
            for entry in self._stages.groups[key].values()
            if entry in in_batch or entry.stage not in (Stage.IN_FLIGHT, Stage.HELD)
        ]
        penalties = [entry.position[0] for entry in members if entry.stage is Stage.PENALTY]
        for entry in members:
            self._stages.leave(entry)
            entry.changed_in_flight = False
        if penalties and not self._rounds:
            until = max(penalties)
            for entry in members:
                self._stages.enter(entry, Stage.PENALTY, until)
            return []
        return [Group(key, [entry.pod for entry in sorted(members, key=lambda entry: entry.turn)])]

    def finish(
        self, generation: int, events: Sequence[Rejection | Change], untried: Iterable[PodInfo], now: float
    ) -> None:
        """Take a batch back. `events` are what the cycle did, in order, to that `generation`'s snapshot."""
        missed, self._missed = self._missed or [], None
        self.traffic.cause = ""
        self._routing.enqueue(
            [entry for pod in untried if (entry := self._in_flight(pod.uid))], now, keep_turn=True
        )
        changes: list[Change] = []
        for event in events:
            if isinstance(event, Change):
                changes.append(event)
                continue
            self._routing.wake(changes, now)
            changes = []
            self._reject(event, now)
        self._routing.wake(changes, now)
        self._routing.wake([change for at, later in missed if at > generation for change in later], now)
        self._backlogs.hear_own(events)
        while self._to_repeat:
            self._to_repeat.pop(0)(now)

    def charge(self, costs_s: Mapping[str, float], now: float) -> None:
        """These pods' tries held up all others. If they keep failing, they rest, whatever the news."""
        for uid, cost_s in costs_s.items():
            if (entry := self._entries.get(uid)) and entry.failures:
                entry.rests_until = now + min(_REST_PER_COST * cost_s, _MAX_REST_S)

    def _in_flight(self, uid: str) -> Entry | None:
        """None for a pod that was removed since it was taken, even if it has been put back."""
        entry = self._entries.get(uid)
        return entry if entry and entry.stage is Stage.IN_FLIGHT else None

    def _reject(self, rejection: Rejection, now: float) -> None:
        if self._rounds and rejection.nominated_anew:
            self.close()
        if entry := self._in_flight(rejection.pod.uid):
            self._routing.count_failure(entry, rejection.decision, now)
            if rejection.decision.error:
                self._stages.enter(entry, Stage.PENALTY, entry.ready_at)
            elif entry.changed_in_flight:
                entry.changed_in_flight = False
                self._routing.retry(entry, now)
            elif self._routing.rules.dispatchers.get(entry.backlog or "") in rejection.decision.plugins:
                self._stages.enter_backlog(entry).refuse(entry)
            else:
                until = entry.ready_at if rejection.is_in_doubt else None
                self._routing.park(entry, rejection.decision, now, until=until)

    def release(self, uid: str, now: float, *, nominated: bool = False) -> None:
        """The snapshot has freed the room of a pod whose binding, or whose victims' eviction, failed."""
        entry = self._entries.get(uid)
        may_be_out = entry and (entry.stage is Stage.IN_FLIGHT or entry.backlog is not None)
        if may_be_out and nominated and self._missed is not None:
            self._to_repeat.append(partial(self.release, uid, nominated=True))
        elif entry and (entry.stage is Stage.IN_FLIGHT) != nominated:
            self._stages.leave(entry)
            # Without a refusal, a job counts as `Backlog.failed`, and so its plugin has it tried again.
            self._routing.count_failure(
                entry, entry.refusal if nominated and not entry.backlog else None, now
            )
            self._stages.enter(entry, Stage.PENALTY, entry.ready_at)

    def wake(self, generation: int, changes: Sequence[Change], now: float) -> None:
        """The snapshot has applied these changes, and so reached that generation."""
        if self._missed is not None:
            self._missed.append((generation, changes))
        if changes:
            self._backlogs.hear_news()
        self._routing.wake(changes, now)

    def hurry(self, uids: Collection[str], now: float) -> None:
        """Room has come free, or is lost, where these pods were nominated, so they get their old turn back.

        Behind a long queue their nominations would pile up, and every other pod pays for each of those.
        """
        if uids and self._missed is not None:
            self._to_repeat.append(partial(self.hurry, uids))
        for uid in () if self._rounds else uids:
            entry = self._entries.get(uid)
            if entry and entry.stage in (Stage.PARKED, Stage.BACKOFF):
                self.traffic.cause = Event.POD_REMOVED
                self._stages.leave(entry)
                self._routing.enqueue([entry], now, keep_turn=True)

    def retry(self, uids: Iterable[str], now: float) -> None:
        """Give those of these pods that are parked another try."""
        for entry in filter(None, map(self._entries.get, uids)):
            if entry.stage in (Stage.PARKED, Stage.BACKLOG):
                self._stages.leave(entry)
                self._routing.retry(entry, now)

    def wake_for_plugins(self, plugins: Collection[str], now: float) -> None:
        """Retry the pods that these plugins have rejected or gated, or will have when the batch is back."""
        if plugins and self._missed is not None:
            self._to_repeat.append(partial(self.wake_for_plugins, plugins))
        if plugins:
            self._backlogs.hear_news()
        parked = map(self._entries.__getitem__, self._stages.parking if plugins else ())
        self.traffic.cause = "ForceActivate"
        self.retry(
            [e.pod.uid for e in parked if e.refusal and not e.refusal.plugins.isdisjoint(plugins)], now
        )

    def pardon(self, uids: Collection[str], now: float) -> None:
        """These pods failed through no fault of their own, and that has passed. They get their turns back."""
        if uids and self._missed is not None:
            self._to_repeat.append(partial(self.pardon, uids))
        self.traffic.cause = "ForceActivate"
        pardoned = list(filter(None, map(self._entries.get, uids)))
        groups = dict.fromkeys(entry.group for entry in pardoned if entry.group)  # each failed as one
        for entry in *pardoned, *(entry for key in groups for entry in self._stages.groups[key].values()):
            if entry.stage in (Stage.PARKED, Stage.PENALTY):
                self._stages.leave(entry)
                self._routing.activate(entry, now, keep_turn=True)

    def next_timer(self) -> float | None:
        timers = () if self._rounds else (self._stages.next_due(), self._backlogs.next_review())
        return min((each for each in timers if each is not None), default=None)

    def tick(self, now: float) -> None:
        """Activate the pods whose time is up."""
        if not self._rounds:
            self._backlogs.review(now)
        for entry in () if self._rounds else self._stages.due(now):
            self.traffic.cause = "UnschedulableTimeout" if entry.stage is Stage.PARKED else "BackoffComplete"
            self._stages.leave(entry)
            self._routing.activate(entry, now)

    def set_rules(self, rules: QueueRules, now: float) -> None:
        """Give every waiting pod a try under new profiles."""
        waiting = [entry for entry in self._entries.values() if entry.stage is not Stage.IN_FLIGHT]
        for entry in waiting:
            self._stages.leave(entry)
        self._routing.rules, self.traffic.cause = rules, "ForceActivate"
        for entry in self._entries.values():
            entry.changed_in_flight = True
        for entry in sorted(waiting, key=lambda entry: entry.turn):
            self._routing.activate(entry, now)

    def pods(self) -> list[Waiting]:
        return [Waiting(e.pod, e.stage, e.failures, e.refusal) for e in self._entries.values()]

    def statistics(self) -> QueueStatistics:
        return self._stages.statistics()
