"""Which stage a pod enters next: past its gates, into a back-off, or parked until something could help."""

from collections.abc import Callable, Sequence
from itertools import count

from hostler.framework.events import Change
from hostler.framework.settings import Settings
from hostler.scheduling.outcomes import Decision
from hostler.scheduling.rules import QueueRules
from hostler.scheduling.stages import Stages
from hostler.scheduling.waiting import Entry, Stage


class Routing:
    """An entry must have left its stage before it is given here. Until the queue `has_opened`, it is held."""

    def __init__(
        self,
        stages: Stages,
        rules: QueueRules,
        settings: Settings,
        on_gated: Callable[[Sequence[Decision]], None],
        *,
        rounds: bool,
    ) -> None:
        self._stages, self._settings, self._on_gated, self._rounds = stages, settings, on_gated, rounds
        self.rules, self.has_opened, self._turns = rules, False, count()

    def count_failure(self, entry: Entry, refusal: Decision | None, now: float) -> None:
        entry.refusal, self._stages.traffic.cause = refusal, "ScheduleAttemptFailure"
        delay_s = self._settings.initial_backoff_s * 2 ** min(entry.failures, 32)
        entry.failures, entry.ready_at = entry.failures + 1, now + min(delay_s, self._settings.max_backoff_s)

    def wake(self, changes: Sequence[Change], now: float) -> None:
        for uid, change in self._stages.parking.helped_by(changes).items() if changes else ():
            self._stages.traffic.cause = change.event
            self._stages.leave(self._stages.entries[uid])
            self.retry(self._stages.entries[uid], now)

    def retry(self, entry: Entry, now: float) -> None:
        is_nominated = entry.refusal and entry.refusal.nominated_node_name
        if entry.rests_until > now and not (self._rounds or is_nominated):
            self._stages.enter(entry, Stage.PENALTY, entry.rests_until)
        elif entry.ready_at > now and not self._rounds and entry.backlog is None:
            self._stages.enter(entry, Stage.BACKOFF, entry.ready_at)
        else:
            self.activate(entry, now)

    def activate(self, entry: Entry, now: float, *, keep_turn: bool = False) -> None:
        if self._rounds or not self.has_opened:
            self._stages.hold(entry)
        else:
            self.enqueue([entry], now, keep_turn=keep_turn)

    def enqueue(self, entries: list[Entry], now: float, *, keep_turn: bool = False) -> None:
        admitted, keys, keep_turn = [], [], keep_turn or self._rounds
        for entry in entries:
            if entry.turn < 0 or not (keep_turn or entry.backlog):
                entry.turn = next(self._turns)
            if isinstance(verdict := self.rules.admit(entry.pod), Decision):
                self._gate(entry, verdict, now)
                continue
            backlog = self.rules.backlog(entry.pod) if self.rules.dispatchers else None
            if verdict[1] != entry.group or backlog != entry.backlog:
                self._stages.join(entry, verdict[1], backlog)
            if backlog is None:
                admitted.append(entry)
                keys.append(verdict[0])
                continue
            jobs = self._stages.enter_backlog(entry)
            jobs.note(entry)
            jobs.hear_news()
            if entry.first_active_at is None:
                entry.first_active_at, entry.refusal = now, None
        have_entered = len(admitted) > 1 and self._stages.enter_empty(admitted, keys)
        for entry, key in zip(admitted, keys, strict=True):
            try:
                if not have_entered:
                    self._stages.enter(entry, Stage.ACTIVE, key)
            except (TypeError, ValueError) as error:
                self._gate(entry, self.rules.unsortable(entry.pod, error), now)
            else:
                if entry.first_active_at is None:
                    entry.first_active_at, entry.refusal = now, None

    def _gate(self, entry: Entry, verdict: Decision, now: float) -> None:
        self._stages.join(entry, None)
        entry.ready_at = 0.0  # so that it passes its gates again, and does not slip out of BACKOFF
        entry.refusal = verdict
        self.park(entry, verdict, now, gated=True)
        self._on_gated([verdict])

    def park(
        self, entry: Entry, refusal: Decision, now: float, *, gated: bool = False, until: float | None = None
    ) -> None:
        wakers = self.rules.wakers(entry.pod, refusal.plugins)
        self._stages.park(entry, wakers, until or now + self._settings.max_parked_s, gated=gated)
