"""A job's process. It outlives the service, which finds it again by its folder.

The process inherits a lock on a file there, so the lock is free exactly when nothing of it runs.
"""

import fcntl
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

LAUNCH = 'echo $$ > group; { "$@" > output 2>&1; echo $? > status; } > /dev/null 2>&1 &'
POLL_S, GRACE_S = 0.05, 10


class Process:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def run(self, command: list[str], env: dict[str, str]) -> int | None:
        """Start it, unless that has been done, and return its exit status, or None if it is stopped."""
        folder = self._folder
        async with self._lock() as lock:
            if not (folder / "group").exists() and not (folder / "stopped").exists():
                launch = ["sh", "-c", LAUNCH, "job", *command]
                await anyio.run_process(
                    launch, cwd=folder, env=os.environ | env, start_new_session=True, pass_fds=[lock]
                )
        async with self._lock():
            if (folder / "stopped").exists():
                return None
            with suppress(FileNotFoundError, ValueError):
                return int((folder / "status").read_text())
            return -1

    async def stop(self) -> None:
        """Return once nothing of it runs. It cannot be started afterwards."""
        self._folder.mkdir(exist_ok=True)
        (self._folder / "stopped").touch()
        kill_at, sent = anyio.current_time() + GRACE_S, set()

        def send_signal() -> None:
            number = signal.SIGTERM if anyio.current_time() < kill_at else signal.SIGKILL
            with suppress(FileNotFoundError, ValueError, ProcessLookupError):
                if number not in sent:
                    os.killpg(int((self._folder / "group").read_text()), number)
                    sent.add(number)

        async with self._lock(while_waiting=send_signal):
            pass

    @asynccontextmanager
    async def _lock(self, while_waiting: Callable[[], None] = lambda: None) -> AsyncIterator[int]:
        self._folder.mkdir(exist_ok=True)
        with (self._folder / "lock").open("w") as file:
            while not _try_to_lock(file.fileno()):
                while_waiting()
                await anyio.sleep(POLL_S)
            yield file.fileno()


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
