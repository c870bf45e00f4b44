"""Telling a stuck actor from a busy or an idle one."""

from collections.abc import Callable
from typing import NoReturn

import anyio

from hostler.actors.inspection import Statistics

STUCK_S = 60.0
_LOOK_EVERY_S = 5.0


class Watchdog:
    """An actor is stuck if it has had messages and taken none for a minute, and the cycle if it has kept the
    snapshot that long. `problems` says which, as of the last look."""

    def __init__(self) -> None:
        self._still: dict[str, tuple[int, float]] = {}  # by mailbox: its count of messages, and since when
        self.problems: list[str] = []

    async def run(self, statistics: Callable[[], Statistics | None]) -> NoReturn:
        while True:
            self.look(statistics(), anyio.current_time())
            await anyio.sleep(_LOOK_EVERY_S)

    def look(self, statistics: Statistics | None, now: float) -> None:
        before, self._still, self.problems = self._still, {}, []
        if statistics is None:
            return
        for name, received in statistics.messages_received.items():
            if statistics.mailbox_depths[name]:
                since = before[name][1] if name in before and before[name][0] == received else now
                self._still[name] = received, since
                if now - since >= STUCK_S:
                    self.problems.append(f"the {name} has taken no message for {now - since:.0f} s")
        if statistics.lease_age_s >= STUCK_S:
            self.problems.append(f"the snapshot has been on loan for {statistics.lease_age_s:.0f} s")
