"""One call of an async or blocking method, under its deadline."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import anyio

from hostler.cluster.embedded.clock import virtual_clock
from hostler.engine.errors import DeadlineMissed, PluginError, Unanswered
from hostler.engine.hooks import Hook, cloned
from hostler.framework.cycle_state import CycleState
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.pod_info import PodInfo

T = TypeVar("T")

MAX_ABANDONED_THREADS = 4
"""For each plugin. A thread cannot be cancelled, so a plugin that keeps hanging must get no more."""


class Deadlines:
    """A blocking method runs in a thread, on a copy of the nodes. On virtual time it runs in place."""

    def __init__(self) -> None:
        self._abandoned: defaultdict[str, set[_Flag]] = defaultdict(set)

    async def call(self, hook: Hook, *args: Any) -> Any:
        if hook.is_async:
            with anyio.move_on_after(hook.timeout_s):
                return await hook.call_async(*args)
            raise _late(hook)
        if not hook.blocking:
            return hook.call(*args)
        if isinstance(args[1] if len(args) > 2 else None, Nodes):
            # What pre_score writes is meant for the scorers, so it gets the state itself.
            state = args[2] if hook.method == "pre_score" else _for_thread(args[2])
            args = args[0], args[1].detached(), state
        return await self._in_thread(hook, partial(hook.call, *args))

    async def call_each(self, hook: Hook, pod: PodInfo, nodes: Nodes, state: CycleState) -> list[Any]:
        """A blocking per-node method goes through all its nodes in one thread, under one deadline."""
        return await self._in_thread(hook, partial(hook.call_each, pod, nodes.detached(), _for_thread(state)))

    async def _in_thread(self, hook: Hook, work: Callable[[], T]) -> T:
        if virtual_clock():
            return work()
        abandoned = self._abandoned[hook.plugin]
        abandoned -= {ended for ended in abandoned if ended}
        if len(abandoned) >= MAX_ABANDONED_THREADS:
            raise hook.failure(f"{len(abandoned)} earlier calls have still not returned", Unanswered)
        ended = _Flag()

        def run() -> T:
            ended.raised = False
            try:
                return work()
            finally:
                ended.raised = True

        with anyio.move_on_after(hook.timeout_s):
            return await anyio.to_thread.run_sync(run, abandon_on_cancel=True)
        abandoned.add(ended)
        raise _late(hook)


class _Flag:
    """True unless a thread is at work."""

    raised = True

    def __bool__(self) -> bool:
        return self.raised


def _for_thread(state: CycleState) -> CycleState:
    twin = cloned(state)
    twin.timings = state.timings
    return twin


def _late(hook: Hook) -> PluginError:
    return hook.failure(f"no answer within {hook.timeout_s:g} s", DeadlineMissed)
