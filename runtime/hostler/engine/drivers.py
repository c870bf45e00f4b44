"""The two ways to run the one evaluation core.

The core is written as coroutines that suspend only inside a driver. `AsyncDriver` runs waiting plugins side
by side, under their deadlines. `SyncDriver` never suspends, so `finish` can run the core with no event loop.
"""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import anyio

from hostler.cluster.embedded.clock import virtual_clock
from hostler.engine.breakers import Background
from hostler.engine.deadlines import Deadlines
from hostler.engine.errors import PluginError
from hostler.engine.fan_out import fan_out
from hostler.engine.guarded_hook import GuardedHook
from hostler.engine.guards import Guard
from hostler.engine.meters import Meters
from hostler.engine.tolerance import Tolerance, check_answer
from hostler.framework.cycle_state import CycleState
from hostler.framework.profile import PluginUse, Profile
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.pod_info import PodInfo

T = TypeVar("T")

_STRETCH_S = 0.02


class SyncDriver:
    """Runs blocking plugins in place, and refuses async ones by name, whatever their ``on_error``.

    Its engines share what it has, so that outlasts a reload. Only a running scheduler has a `background`.
    """

    def __init__(self, background: Background | None = None) -> None:
        self.background, self.meters, self.tolerance = background, Meters(), Tolerance()
        self._deadlines = Deadlines()
        self._reserving: defaultdict[str, set[str]] = defaultdict(set)

    def guard(self, profile: Profile, use: PluginUse) -> Guard:
        concurrency, is_limited = use.concurrency or profile.plugin_concurrency, use.concurrency is not None
        return Guard(concurrency, is_limited, self._deadlines, self.background, self._reserving[use.name])

    def call(self, hook: GuardedHook, *args: Any) -> Awaitable[Any]:
        """The method's answer about a pod, or what the profile puts in the place of an error."""
        return self.ask(hook, *args) if hook.on_error == "fail" else self._tolerating(hook, args)

    async def _tolerating(self, hook: GuardedHook, args: tuple[Any, ...]) -> Any:
        self.check(hook)
        try:
            check_answer(hook, answer := await self.ask(hook, *args))
        except PluginError as error:
            if error.plugin != hook.plugin:  # it came out of a trial
                raise
            return self.tolerance.stand_in(hook, error)
        return answer

    def check(self, hook: GuardedHook) -> None:
        """Raises `PluginError` if this driver cannot run the hook."""
        if hook.is_async:
            raise _cannot_wait(hook)

    async def ask(self, hook: GuardedHook, *args: Any) -> Any:
        """The method's own answer. Raises `PluginError`."""
        if not hook.is_async:
            return hook.call(*args)
        if hook.method == "place_group":  # it must be async to use its trial, which here never waits
            with suppress(_Suspended):
                return finish(hook.call_async(*args))
        raise _cannot_wait(hook)

    async def call_each(self, hook: GuardedHook, pod: PodInfo, nodes: Nodes, state: CycleState) -> list[Any]:
        """A per-node method's answer for each of the nodes, or a `PluginError` that is to be tolerated."""
        self.check(hook)
        return hook.call_each(pod, nodes, state)

    async def unreserve(self, hook: GuardedHook, *args: Any) -> None:
        """`call`, for those who hold the lease."""
        await self.ask(hook, *args)

    async def pause(self) -> None:
        """Between the steps of a long search, it lets other tasks run now and then."""

    async def aside(self, work: Callable[[], T]) -> T:
        """Long array work. It is never abandoned, so it needs no copy."""
        return work()

    async def together(self, jobs: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
        """The jobs' results in order. If several fail, the error is that of the first in order."""
        return [await job() for job in jobs]


class AsyncDriver(SyncDriver):
    _pause_at = -math.inf

    def call(self, hook: GuardedHook, *args: Any) -> Awaitable[Any]:
        return hook.call_async(*args) if hook.is_direct else super().call(hook, *args)

    def check(self, hook: GuardedHook) -> None:
        pass

    async def ask(self, hook: GuardedHook, *args: Any) -> Any:
        return await hook.guard.call(hook, *args) if hook.waits else hook.call(*args)

    async def call_each(self, hook: GuardedHook, pod: PodInfo, nodes: Nodes, state: CycleState) -> list[Any]:
        if hook.waits:
            return await fan_out(hook.guard, hook, pod, nodes, state)
        return hook.call_each(pod, nodes, state)

    async def unreserve(self, hook: GuardedHook, *args: Any) -> None:
        await (hook.guard.unreserve(hook, *args) if hook.waits else self.ask(hook, *args))

    async def pause(self) -> None:
        if anyio.current_time() >= self._pause_at:
            await anyio.lowlevel.checkpoint()
            self._pause_at = anyio.current_time() + _STRETCH_S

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


def _cannot_wait(hook: GuardedHook) -> PluginError:
    return hook.failure("it is async, and this snapshot is synchronous")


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
