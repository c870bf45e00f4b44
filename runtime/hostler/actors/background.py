"""What goes on for plugins beside the actors: probes of those that hang, and wake-ups from outside."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from threading import get_ident
from typing import Any, NoReturn

import anyio
from anyio.abc import TaskGroup

from hostler.actors.messages import Mailboxes, run_on
from hostler.engine.breakers import Job
from hostler.scheduling.queue import SchedulingQueue


class BackgroundActor:
    """Its plain methods never wait, and what they ask for piles up in sets while the queue is busy.

    `job_count` counts the unfinished jobs, and `progress` is set when the next one ends.
    """

    def __init__(self, mail: Mailboxes) -> None:
        self._mail, self._thread = mail, get_ident()
        self._loop: Any = anyio.lowlevel.current_token().native_token
        self._plugins: set[str] = set()
        self._uids: dict[str, None] = {}
        self._news, self.progress = anyio.Event(), anyio.Event()
        self._tasks: TaskGroup | None = None
        self.job_count = 0

    async def run(self) -> None:
        async with anyio.create_task_group() as self._tasks:
            try:
                await self._forward()
            finally:
                self._tasks = None

    async def _forward(self) -> NoReturn:
        while True:
            await self._news.wait()
            await run_on(self._mail.queue, self._tell)

    def _tell(self, queue: SchedulingQueue) -> None:
        plugins, uids, now = sorted(self._plugins), self._uids, anyio.current_time()
        self._plugins, self._uids, self._news = set(), {}, anyio.Event()
        queue.wake_for_plugins(plugins, now)
        queue.pardon(uids, now)

    def start(self, job: Job) -> None:
        if self._tasks:  # At shutdown, the cycle may outlast this actor.
            self.job_count += 1
            self._tasks.start_soon(self._run, job)

    async def _run(self, job: Job) -> None:
        await job()
        self.job_count -= 1
        self.progress.set()
        self.progress = anyio.Event()

    def pardon(self, uids: Collection[str]) -> None:
        self._uids.update(dict.fromkeys(uids))
        self._news.set()

    def wake(self, plugin: str) -> None:
        if get_ident() == self._thread:
            self._plugins.add(plugin)
            self._news.set()
            return
        # anyio's way in from a thread waits for the loop, which may itself be waiting for that thread.
        loop = self._loop
        soon = (
            loop.call_soon_threadsafe if isinstance(loop, asyncio.AbstractEventLoop) else loop.run_sync_soon
        )
        with suppress(RuntimeError):  # the loop has ended, so no pod waits
            soon(self.wake, plugin)
