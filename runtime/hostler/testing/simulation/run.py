"""One run, from its seed to its verdict."""

from collections.abc import Sequence
from functools import partial
from random import Random

import anyio
import structlog.testing

from hostler.actors.scheduler import sole_error
from hostler.controllers import run_controllers
from hostler.framework.plugin import Plugin
from hostler.framework.profile import DEFAULT_PLUGINS
from hostler.objects import Node, Pod
from hostler.testing.simulation.checker import Violation, demand_none
from hostler.testing.simulation.environment import Environment
from hostler.testing.simulation.faults import Log
from hostler.testing.simulation.recovery import differences, overlooked
from hostler.testing.virtual_time import run_virtually

_ACTIONS = 30
_RECOVERY_S = 240.0
"""Long enough for the last faults to pass. It is less than the 5 minutes after which a parked pod is tried
anyway."""


def run_simulation(seed: int, plugins: Sequence[str | type[Plugin]] = (), *, log: Log | None = None) -> Log:
    """Run the default profile, with these plugins added, through the faults that the seed picks.

    Returns the `log` of what happened, and when. Raises `Violation`, with the command that repeats the run,
    if a guarantee is broken or an actor crashes.
    """
    log = [] if log is None else log
    try:
        with structlog.testing.capture_logs():
            run_virtually(partial(_run, seed, plugins, log), seed=seed)
    except Exception as group:
        error = sole_error(group)
        names = (p if isinstance(p, str) else f"{p.__module__}:{p.__qualname__}" for p in plugins)
        command = " --plugin ".join([f"python -m hostler.testing.simulation {seed} --verbose", *names])
        problem = error if isinstance(error, Violation) else f"a crash: {error!r}"
        raise Violation(f"{problem}\nRepeat it with: {command}") from error
    return log


async def _run(seed: int, plugins: Sequence[str | type[Plugin]], log: Log) -> None:
    random = Random(seed)
    async with anyio.create_task_group() as tasks:
        environment = Environment(random, plugins, tasks, log)
        cluster, checker = environment.cluster, environment.checker
        tasks.start_soon(cluster.watch, Node, "0", checker.record)
        tasks.start_soon(cluster.watch, Pod, "0", checker.record)
        tasks.start_soon(checker.raise_violation)
        await tasks.start(partial(run_controllers, cluster, stop_delay_s=random.choice((0, 10))))
        for _ in range(_ACTIONS):
            await anyio.sleep(random.choice((0, 0.3, 2, 10)) * random.random())
            await environment.act()
        environment.faults.clear()
        await anyio.sleep(_RECOVERY_S)
        await anyio.wait_all_tasks_blocked()
        await _judge(environment)
        tasks.cancel_scope.cancel()


async def _judge(environment: Environment) -> None:
    leader, subject = environment.leader, "after the faults"
    demand_none(subject, await differences(leader.scheduler, environment.cluster))
    kept = [uid for uid, node_name in leader.reserved if environment.checker.bound.get(uid) != node_name]
    demand_none(subject, (f"pod {uid} was neither bound nor unreserved" for uid in kept))
    excused = [
        each.pod.uid
        for each in await leader.scheduler.inspection.waiting()
        if each.refusal and each.refusal.plugins - DEFAULT_PLUGINS.keys()
    ]
    demand_none(subject, overlooked(environment.cluster, excused))
