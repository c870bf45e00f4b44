"""One run, from its seed to its verdict."""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from random import Random
from typing import Any

import anyio
import msgspec
import structlog.testing

from hostler.actors.reporter import REPEAT_WRITE_S
from hostler.actors.scheduler import sole_error
from hostler.framework.plugin import Plugin
from hostler.framework.profile import DEFAULT_PLUGINS, PluginUse
from hostler.objects import Node, Pod
from hostler.testing.simulation.actions import Actions
from hostler.testing.simulation.checker import Violation, demand_none
from hostler.testing.simulation.environment import Environment
from hostler.testing.simulation.faults import Log
from hostler.testing.simulation.promises import REVIEW_S
from hostler.testing.simulation.recovery import differences, misreported, overlooked, pending
from hostler.testing.simulation.rules import is_running, limit_of
from hostler.testing.simulation.scenario import PluginChoice
from hostler.testing.simulation.team_checker import TeamChecker
from hostler.testing.simulation.team_waits import TeamWaits
from hostler.testing.simulation.team_witness import QUEUES
from hostler.testing.virtual_time import run_virtually

_ACTIONS, _ACTIONS_WITH_TEAMS, _CALM_JOBS = 30, 7, 4
_MAX_PREEMPTIONS_IN_TURN, _LONGEST_GRACE_S = 20, 30.0
_MAX_BACKLOG_S = 4 * 3600.0
_RECOVERY_S = 240.0
"""Long enough for the last faults to pass. It is less than the 5 minutes after which a parked pod is tried
anyway."""


def run_simulation(
    seed: int,
    plugins: Sequence[str | type[Plugin] | tuple[str | type[Plugin], Mapping[str, Any]]] = (),
    *,
    log: Log | None = None,
    teams: bool = False,
) -> Log:
    """Run the default profile, with these plugins added, through the faults that the seed picks.

    With `teams` it is the profile ``batch``, and the seed also picks queues and their jobs.
    A plugin with arguments is a pair, such as ``(Budget, {"limit": 4})``. Wrong ones raise `InputError`.
    Returns the `log` of what happened, and when. Raises `Violation`, with the command that repeats the run,
    if a guarantee is broken or an actor crashes.
    """
    for plugin in plugins:
        PluginUse.of(*plugin) if isinstance(plugin, tuple) else PluginUse.of(plugin)
    log = [] if log is None else log
    try:
        with structlog.testing.capture_logs():
            run_virtually(partial(_run, seed, plugins, log, teams), seed=seed)
    except Exception as group:
        error = sole_error(group)
        names = map(_as_option, plugins)
        flags = "--teams --verbose" if teams else "--verbose"
        command = " --plugin ".join([f"python -m hostler.testing.simulation {seed} {flags}", *names])
        problem = error if isinstance(error, Violation) else f"a crash: {error!r}"
        raise Violation(f"{problem}\nRepeat it with: {command}") from error
    return log


def _as_option(plugin: PluginChoice) -> str:
    if isinstance(plugin, tuple):
        args = msgspec.json.encode(dict(plugin[1]), enc_hook=str).decode()
        return f"{_as_option(plugin[0])}={shlex.quote(args)}"
    return plugin if isinstance(plugin, str) else f"{plugin.__module__}:{plugin.__qualname__}"


async def _run(seed: int, plugins: Sequence[PluginChoice], log: Log, has_teams: bool) -> None:
    random = Random(seed)
    async with anyio.create_task_group() as tasks:
        environment = Environment(random, plugins, tasks, log, has_teams=has_teams)
        actions, checker = Actions(environment), environment.checker
        for kind in Node, Pod:
            tasks.start_soon(environment.cluster.watch, kind, "0", checker.history.record)
        tasks.start_soon(checker.raise_violation)
        if has_teams:
            tasks.start_soon(environment.run_jobs)
        for left in reversed(range(_ACTIONS_WITH_TEAMS if has_teams else _ACTIONS)):
            await anyio.sleep(random.choice((0, 0.3, 2, 10)) * random.random())
            await actions.act(is_last=not left)
        environment.faults.clear()
        await anyio.sleep(_RECOVERY_S)
        await anyio.wait_all_tasks_blocked()
        if checker.teams:
            await _let_jobs_end(environment, checker.teams)
        await _let_preemptions_end(environment)
        await _judge(environment)
        tasks.cancel_scope.cancel()


async def _let_jobs_end(environment: Environment, teams: TeamChecker) -> None:
    """With no faults, promises must be kept, though small jobs keep coming. Then all that can end do."""
    cluster = environment.cluster
    teams.promises.calm_from_s = cluster.clock.now_s
    for number in range(_CALM_JOBS):
        environment.add_job(is_small=number >= _CALM_JOBS / 2)
        await anyio.sleep(environment.random.uniform(0, 30))
    rested_s = 0.0
    while rested_s <= REVIEW_S:
        if cluster.clock.now_s > teams.promises.calm_from_s + _MAX_BACKLOG_S:
            raise Violation("the jobs never come to rest")
        await anyio.sleep(_LONGEST_GRACE_S)
        await anyio.wait_all_tasks_blocked()
        running = [pod for pod in cluster.objects(Pod) if is_running(pod)]
        is_busy = any(limit_of(pod) < math.inf or pod.metadata.deletion_timestamp for pod in running)
        rested_s = 0 if is_busy else rested_s + _LONGEST_GRACE_S


async def _let_preemptions_end(environment: Environment) -> None:
    """As in kube-scheduler, pods that only a nominee shuns may take its node, and are evicted in turn."""
    for _ in range(_MAX_PREEMPTIONS_IN_TURN):
        pods = environment.cluster.objects(Pod)
        vacating = {pod.spec.node_name for pod in pods if is_running(pod) and pod.metadata.deletion_timestamp}
        if not any(pod.status.nominated_node_name in vacating for pod in pending(pods)):
            return
        await anyio.sleep(_LONGEST_GRACE_S)
        await anyio.wait_all_tasks_blocked()


async def _judge(environment: Environment) -> None:
    leader, subject = environment.leader, "after the faults"
    demand_none(subject, await differences(leader.scheduler, environment.cluster))
    kept = [uid for uid, node_name in leader.reserved if environment.checker.bound.get(uid) != node_name]
    demand_none(subject, (f"pod {uid} was neither bound nor unreserved" for uid in kept))
    waiting = await leader.scheduler.inspection.waiting()
    refusals = {each.pod.uid: each.refusal for each in waiting if each.refusal}
    known = {*DEFAULT_PLUGINS, *([QUEUES] if environment.teams else [])}
    excused = [uid for uid, refusal in refusals.items() if refusal.plugins - known]
    demand_none(subject, environment.checker.gangs_left_short())
    demand_none(subject, await _overlooked(environment, excused))
    if any(misreported(environment.cluster, refusals)):  # a gang's latest count may be waiting for its write
        await leader.scheduler.pause()
        await anyio.sleep(REPEAT_WRITE_S + 1)
        demand_none(subject, misreported(environment.cluster, refusals))


async def _overlooked(environment: Environment, excused: list[str]) -> Iterator[str]:
    if (teams := environment.checker.teams) is None:
        return overlooked(environment.cluster, excused)
    inspection = environment.leader.scheduler.inspection
    waiting = await inspection.waiting()
    async with inspection.query() as engines:
        told = {each.pod.uid: engines.first.with_wait(each.pod, "") for each in waiting}
        reserved = [name for use in engines.first.queue_use() for name in use.reserved_nodes]
    return TeamWaits(teams, environment.cluster, told).overlooked(excused, reserved)
