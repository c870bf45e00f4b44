"""Calls from other threads. Nothing in Hostler is locked, so they are passed to the event loop or refused."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from threading import get_ident
from typing import TypeVar

T = TypeVar("T")


def backend_name() -> str:
    """Of the event loop that runs the calling task."""
    trio = sys.modules.get("trio")
    return "trio" if trio and trio.lowlevel.in_trio_task() else "asyncio"


class LoopThread:
    """The thread whose event loop is using an object, for as long as one is."""

    def __init__(self, name: str) -> None:
        self._name, self._claim_count, self._ident = name, 0, 0
        self._run_soon: Callable[[Callable[[], None]], object] = lambda function: function()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Enter it from a task. Claims nest."""
        self.check()
        if backend_name() == "trio":
            self._run_soon = sys.modules["trio"].lowlevel.current_trio_token().run_sync_soon
        else:
            self._run_soon = asyncio.get_running_loop().call_soon_threadsafe
        self._ident = get_ident()
        self._claim_count += 1
        try:
            yield
        finally:
            self._claim_count -= 1

    @property
    def is_elsewhere(self) -> bool:
        return self._claim_count > 0 and self._ident != get_ident()

    def check(self) -> None:
        if self._ident != get_ident() and self._claim_count:
            raise RuntimeError(
                f"{self._name} runs on another thread's event loop, so nothing was done. Call it from an "
                "`async def` there, or through anyio.from_thread or asyncio.run_coroutine_threadsafe"
            )

    def call(self, function: Callable[[], None]) -> None:
        """At once on the loop's own thread. From another it is called soon, and this does not wait."""
        if not self.is_elsewhere:
            function()
            return
        with suppress(RuntimeError):  # the loop has just ended
            self._run_soon(function)

    def ask(self, function: Callable[[], T], timeout_s: float) -> T:
        """As `call`, but it waits for the result. Raises TimeoutError."""
        answer: Future[T] = Future()

        def run() -> None:
            try:
                answer.set_result(function())
            except Exception as error:
                answer.set_exception(error)

        self.call(run)
        return answer.result(timeout_s)
