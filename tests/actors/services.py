"""A plugin's service that a test can slow down, break or hang, and a scheduler whose decisions are timed."""

from contextlib import asynccontextmanager

import anyio

from hostler import Profile, Scheduler, Status
from tests.framework.plugins import plugin

SOUND = {"score": 0, "score_nodes": 0, "bind": Status.SKIP}


class Remote:
    """`hangs` and `fails` are asked about each call's arguments. `peak` is the most calls at once."""

    def __init__(self, delay_s=0.02, hangs=lambda *_: False, fails=lambda *_: False):
        self.delay_s, self.hangs, self.fails = delay_s, hangs, fails
        self.calls = self.under_way = self.peak = 0

    def method(self, answer):
        async def call(*arguments):
            self.calls, self.under_way = self.calls + 1, self.under_way + 1
            self.peak = max(self.peak, self.under_way)
            try:
                await anyio.sleep(1e9 if self.hangs(*arguments) else self.delay_s)
            finally:
                self.under_way -= 1
            if self.fails(*arguments):
                raise ConnectionError("down")
            return answer(*arguments) if callable(answer) else answer

        return call

    def profile(self, *methods, answers=None, options=None, **members):
        """The plugin leaves alone the pods that have the label ``plain``."""
        answers = {method: SOUND.get(method) for method in methods} | (answers or {})
        members |= {method: self.method(answer) for method, answer in answers.items()}
        mine = plugin(applies=lambda pod: "plain" not in pod.labels, **members)
        return Profile.default().with_plugin(mine, **options or {})


def always(*arguments):
    return True


def never(*arguments):
    return False


@asynccontextmanager
async def running(cluster, profile, settings=None):
    """The scheduler has `heard`, its decisions, and `bound_at`, the time by pod's name."""
    scheduler = Scheduler(cluster, [profile], settings, every_pod=True)
    scheduler.heard, scheduler.bound_at = [], {}

    def hear(decisions):
        scheduler.heard += decisions
        scheduler.bound_at |= {each.pod.name: anyio.current_time() for each in decisions if each.node_name}

    scheduler.observe(hear)
    async with scheduler:
        yield scheduler
