"""What stands between the scheduler and a plugin that waits: a limit on its calls at once, and breakers.

=====================================================  ==========================  ==================
methods                                                limit                       breaker
=====================================================  ==========================  ==================
pre_filter, the filters, pre_score, scorers, reserve   always                      `Breaker`
post_filter, place_group                               none; there is one at most  `TrialBreaker`
permit, pre_bind, bind                                 a second one, if it is set  `TrialBreaker`
post_bind                                              that second one             none
=====================================================  ==========================  ==================

The two limits are apart so that pods on their way to a binding never keep the cycle waiting. A deadline
starts when the call does. There are breakers only in a running scheduler, and for finite deadlines.
"""

import math
from collections.abc import Callable, Collection
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any

import anyio
import structlog

from hostler.engine.breakers import RESTS, Background, Breaker, Job, TrialBreaker
from hostler.engine.deadlines import Deadlines
from hostler.engine.errors import Unanswered
from hostler.engine.hooks import Hook, cloned
from hostler.framework.cycle_state import CycleState
from hostler.framework.plugin import POINT_OF
from hostler.snapshot.nodes import Nodes

_log = structlog.get_logger()

CHOOSING = {"pre_filter", "filter", "filter_nodes", "pre_score", "score", "score_nodes", "reserve"}
BINDING = {"permit", "pre_bind", "bind", "post_bind"}

_GRACE = 0.1
"""The part of a deadline for which a pod waits on its probe, where an answer is likely."""


class Guard:
    """One for each plugin of a profile. `is_limited` says that the profile set its `concurrency` by name.

    `reserving` has the pods whose reserve is being probed. It outlasts a reload, as such a probe may.
    """

    def __init__(
        self,
        concurrency: int,
        is_limited: bool,
        deadlines: Deadlines,
        background: Background | None,
        reserving: set[str],
    ) -> None:
        self.concurrency, self.is_limited, self.deadlines = concurrency, is_limited, deadlines
        self._background, self._reserving = background, reserving
        self._hooks: dict[str, Hook] = {}
        self._breakers: dict[str, Breaker] = {}
        self._trial_breakers: dict[str, TrialBreaker] = {}

    def add(self, hook: Hook) -> None:
        method, self._hooks[hook.method] = hook.method, hook
        if not (hook.waits and self._background and hook.timeout_s < math.inf):
            return
        if method in CHOOSING:
            slots = self._thread_probe_slots if hook.blocking else self._probe_slots
            probing = self._reserving if method == "reserve" else set()
            self._breakers[POINT_OF[method]] = Breaker(self._background, slots, probing)
        elif method in ("post_filter", "place_group"):
            self._trial_breakers[method] = TrialBreaker(1, RESTS * hook.timeout_s)
        elif method in ("permit", "pre_bind", "bind"):  # bindings in flight are few, and every pod needs one
            self._trial_breakers[method] = TrialBreaker(1 if method == "bind" else self.concurrency, 0)

    @cached_property
    def slots(self) -> anyio.CapacityLimiter:
        return anyio.CapacityLimiter(self.concurrency)

    @cached_property
    def _binding_slots(self) -> anyio.CapacityLimiter:
        return anyio.CapacityLimiter(self.concurrency)

    @cached_property
    def _probe_slots(self) -> anyio.CapacityLimiter:
        """Probes may all hang, so they leave half of the slots free."""
        return anyio.CapacityLimiter(max(1, self.concurrency // 2))

    @cached_property
    def _thread_probe_slots(self) -> anyio.CapacityLimiter:
        """A thread that hangs is lost, so these go one by one."""
        return anyio.CapacityLimiter(1)

    def breaker(self, hook: Hook) -> Breaker | None:
        return self._breakers.get(POINT_OF.get(hook.method, ""))

    def retire(self) -> None:
        """The plugin is being closed, so probes that have not begun never will."""
        for breaker in self._breakers.values():
            breaker.is_retired = True

    async def call(self, hook: Hook, *args: Any) -> Any:
        if hook.method in CHOOSING:
            await self.admit(hook, args[0].uid, partial(self._rehearsal, hook, args))
            return await self.watched(hook, args[0].uid, partial(self.limited, hook, *args))
        breaker = self._trial_breakers.get(hook.method)
        if breaker:
            breaker.check(hook)  # before waiting for a slot too, as a trial may have the only one
        async with self._binding_slots if self.is_limited and hook.method in BINDING else nullcontext():
            with breaker.calling(hook) if breaker else nullcontext():
                return await self.deadlines.call(hook, *args)

    async def limited(self, hook: Hook, *args: Any) -> Any:
        async with self.slots:
            return await self.deadlines.call(hook, *args)

    async def admit(self, hook: Hook, uid: str, make_probe: Callable[[], Job]) -> None:
        """Raises `Unanswered` if the pod must not wait for this hook."""
        breaker = self.breaker(hook)
        if breaker is None or breaker.lets_wait(uid, hook.timeout_s):
            return
        is_worth_waiting = breaker.expects_answer(uid, hook.timeout_s)
        if breaker.has_room_for(uid):
            ended = breaker.probe(uid, make_probe())
            if is_worth_waiting:
                with anyio.move_on_after(_GRACE * hook.timeout_s):
                    await ended.wait()
                if not ended.is_set():
                    breaker.waited_in_vain()
        if not breaker.lets_wait(uid, hook.timeout_s):
            raise breaker.refusal(hook, uid)

    async def watched(self, hook: Hook, uid: str, call: Job) -> Any:
        try:
            return await call()
        except Unanswered:
            self.trip(hook, [uid])
            raise

    def trip(self, hook: Hook, suspects: Collection[str]) -> None:
        """The plugin's other points most likely call the same service, so their breakers open too."""
        if own := self.breaker(hook):
            if not own.is_open:
                _log.warning("a plugin hangs, and is not waited for until it answers", plugin=hook.plugin)
            for breaker in self._breakers.values():
                breaker.trip(suspects if breaker is own else ())

    async def unreserve(self, hook: Hook, *args: Any) -> None:
        """Under the lease. If the plugin hangs, this goes on in the background, ahead of its next reserve."""
        breaker, uid, call = self.breaker(hook), args[0].uid, partial(self.deadlines.call, hook, *args)
        if breaker and not breaker.admits(uid):
            breaker.defer(uid, call)  # or its pending probe undoes all that there is to undo
        else:
            await self.watched(hook, uid, call)

    def _rehearsal(self, hook: Hook, args: tuple[Any, ...]) -> Job:
        """The same call, on copies that will still be sound outside the lease."""
        copies = [
            *(_copy_of(arg) if isinstance(arg, Nodes) else arg for arg in args[:-1]),
            for_probe(args[-1]),
        ]
        return partial(self._reserve_and_undo if hook.method == "reserve" else self.limited, hook, *copies)

    async def _reserve_and_undo(self, hook: Hook, *args: Any) -> None:
        try:
            await self.limited(hook, *args)
        finally:
            if undo := self._hooks.get("unreserve"):
                await self.deadlines.call(undo, *args)


def for_probe(state: CycleState) -> CycleState:
    """A probe is never on a trial, where a plugin may answer without asking its service."""
    copy = cloned(state)
    copy.on_trial = False
    return copy


def _copy_of(nodes: Nodes) -> Nodes:
    """Unlike `Nodes.detached`, it keeps their `rows`, which an async plugin may go by."""
    everywhere = Nodes(nodes._table).detached()
    return everywhere if nodes.rows is None else everywhere.take(nodes.rows)
