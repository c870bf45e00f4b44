"""The two ways to run the one evaluation core.

The core is written as coroutines that suspend only inside a driver. `AsyncDriver` runs waiting plugins side
by side, under their deadlines. `SyncDriver` never suspends, so `finish` can run the core with no event loop.
"""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import anyio

from hostler.engine.errors import DeadlineMissed, PluginError
from hostler.engine.hooks import Hook, cloned
from hostler.engine.meters import Meters
from hostler.framework.clock import virtual_clock
from hostler.framework.cycle_state import CycleState
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.pod_info import PodInfo

T = TypeVar("T")

MAX_ABANDONED_THREADS = 4
"""For each plugin. A thread cannot be cancelled, so a plugin that keeps hanging must stop getting new
ones."""


class SyncDriver:
    """Runs blocking plugins in place, and refuses async ones by name. Its engines share its `meters`."""

    def __init__(self) -> None:
        self.meters = Meters()

    async def call(self, hook: Hook, *args: Any) -> Any:
        if not hook.is_async:
            return hook.call(*args)
        if hook.method == "place_group":  # it must be async to use its trial, which here never waits
            with suppress(_Suspended):
                return finish(hook.call_async(*args))
        raise hook.failure("it is async, and this snapshot is synchronous")

    async def call_each(self, hook: Hook, pod: PodInfo, nodes: Nodes, state: CycleState) -> list[Any]:
        """A per-node method's answer for each of the nodes."""
        if hook.is_async:
            return [await self.call(hook, pod, node, state) for node in nodes]
        return hook.call_each(pod, nodes, state)

    async def aside(self, work: Callable[[], T]) -> T:
        """Long array work. It is never abandoned, so it needs no copy."""
        return work()

    async def together(self, jobs: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
        """The jobs' results in order. If several fail, the error is that of the first in order."""
        return [await job() for job in jobs]


class AsyncDriver(SyncDriver):
    def __init__(self) -> None:
        super().__init__()
        self._abandoned: defaultdict[str, set[object]] = defaultdict(set)

    async def call(self, hook: Hook, *args: Any) -> Any:
        if hook.blocking:
            if isinstance(args[1] if len(args) > 2 else None, Nodes):
                # What pre_score writes is meant for the scorers, so it gets the state itself.
                state = args[2] if hook.method == "pre_score" else _for_thread(args[2])
                args = args[0], args[1].detached(), state
            return await self._in_thread(hook, partial(hook.call, *args))
        if not hook.is_async:
            return hook.call(*args)
        if hook.timeout_s == math.inf:
            return await hook.call_async(*args)
        with anyio.move_on_after(hook.timeout_s):
            return await hook.call_async(*args)
        raise _late(hook)

    async def call_each(self, hook: Hook, pod: PodInfo, nodes: Nodes, state: CycleState) -> list[Any]:
        if hook.blocking:
            return await self._in_thread(
                hook, partial(hook.call_each, pod, nodes.detached(), _for_thread(state))
            )
        if not hook.is_async:
            return hook.call_each(pod, nodes, state)
        with anyio.move_on_after(hook.timeout_s):
            return await self.together([partial(hook.call_async, pod, node, state) for node in nodes])
        raise _late(hook)

    async def aside(self, work: Callable[[], T]) -> T:
        return work() if virtual_clock() else await anyio.to_thread.run_sync(work)

    async def together(self, jobs: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
        if len(jobs) == 1:
            return [await jobs[0]()]
        results: list[Any] = [None] * len(jobs)

        async def run(position: int) -> None:
            try:
                results[position] = await jobs[position]()
            except PluginError as error:
                results[position] = error

        async with anyio.create_task_group() as group:
            for position in range(len(jobs)):
                group.start_soon(run, position)
        for result in results:
            if isinstance(result, PluginError):
                raise result
        return results

    async def _in_thread(self, hook: Hook, work: Callable[[], T]) -> T:
        if virtual_clock():
            return work()
        abandoned = self._abandoned[hook.plugin]
        abandoned -= {ended for ended in abandoned if ended}
        if len(abandoned) >= MAX_ABANDONED_THREADS:
            raise hook.failure(f"{len(abandoned)} earlier calls have still not returned")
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


class _Suspended(AssertionError):
    pass


def finish(evaluation: Coroutine[Any, Any, T]) -> T:
    """Run an evaluation that uses a `SyncDriver` to its end."""
    try:
        evaluation.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    evaluation.close()
    raise _Suspended("a synchronous evaluation tried to wait")
