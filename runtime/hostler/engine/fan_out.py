"""A per-node method that waits, for many nodes: as many calls at once as its guard allows.

Each node gets an answer or a `PluginError`. The first missed deadline ends all calls, so that nodes that
hang cost one deadline however many they are.
"""

from functools import partial
from typing import Any
from zlib import crc32

import anyio

from hostler.engine.breakers import Job
from hostler.engine.errors import PluginError, Unanswered
from hostler.engine.guards import Guard, for_probe
from hostler.engine.hooks import Hook
from hostler.framework.cycle_state import CycleState
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.pod_info import PodInfo


async def fan_out(guard: Guard, hook: Hook, pod: PodInfo, nodes: Nodes, state: CycleState) -> list[Any]:
    """Raises `PluginError` for a failure that is no one node's, or that fails the pod."""
    views, breaker = list(nodes), guard.breaker(hook)
    if not views:
        return []

    def probe_of(node: NodeView) -> Job:
        return partial(guard.limited, hook, pod, node.deep_copy(), for_probe(state))

    def any_probe() -> Job:
        """Pods and their attempts differ in the node that they ask about, as any one may be at fault."""
        sound = [node for node in views if not (breaker and breaker.suspects(node.name))] or views
        return probe_of(sound[(crc32(pod.key.encode()) + hook.meter.error_count) % len(sound)])

    await guard.admit(hook, pod.uid, any_probe)
    if hook.blocking:
        answers: list[Any] = await guard.watched(
            hook, pod.uid, partial(_in_one_thread, guard, hook, pod, nodes, state)
        )
        return answers
    found: dict[int, Any] = {}
    if breaker and (refused := [at for at, node in enumerate(views) if breaker.suspects(node.name)]):
        for node in (views[at] for at in refused if breaker.has_room_for(views[at].name)):
            breaker.probe(node.name, probe_of(node))
        found = dict.fromkeys(refused, error := breaker.refusal(hook, pod.uid))
        if hook.on_error == "fail":
            raise error
    await _ask(guard, hook, pod, views, state, found)
    return [found[position] for position in range(len(views))]


async def _in_one_thread(
    guard: Guard, hook: Hook, pod: PodInfo, nodes: Nodes, state: CycleState
) -> list[Any]:
    async with guard.slots:
        return await guard.deadlines.call_each(hook, pod, nodes, state)


async def _ask(
    guard: Guard, hook: Hook, pod: PodInfo, views: list[NodeView], state: CycleState, found: dict[int, Any]
) -> None:
    """Fill in the positions that `found` lacks."""
    wanted = [position for position in range(len(views)) if position not in found]
    waiting, missed, failed = iter(wanted), list[PluginError](), dict[int, PluginError]()

    async def work() -> None:
        for position in waiting:
            try:
                found[position] = await guard.limited(hook, pod, views[position], state)
            except Unanswered as error:
                missed.append(error)
                workers.cancel_scope.cancel()
                return
            except PluginError as error:
                found[position] = failed[position] = error
            if failed and hook.on_error == "fail":
                return

    async with anyio.create_task_group() as workers:
        for _ in range(min(guard.concurrency, len(wanted))):
            workers.start_soon(work)
    if missed:
        unanswered = [position for position in wanted if position not in found]
        blames_nodes = len(unanswered) < len(wanted)
        guard.trip(hook, [views[position].name for position in unanswered] if blames_nodes else [pod.uid])
        found |= dict.fromkeys(unanswered, missed[0])
    if hook.on_error == "fail" and (failed or missed):
        raise failed[min(failed)] if failed else missed[0]
