"""How many more copies of these workloads fit? The scheduler places one after another until one does not."""

from collections.abc import Iterable, Sequence

import msgspec

from hostler.cluster.errors import Refused
from hostler.errors import InputError
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.manifests.limits import MAX_MADE_OBJECTS
from hostler.objects import Object, Pod
from hostler.planning.copies import Copies
from hostler.planning.departing import empty_departing
from hostler.planning.sandbox import Progress, Sandbox
from hostler.planning.simulate import Pending, Placed


class Capacity(msgspec.Struct, frozen=True):
    """`copies` counts only complete copies, and `pods` says where their pods went.

    `stopped_by` is the pod of the next copy that does not fit, and `message` says why. It is None if counting
    stopped at the limit. `placed` are the cluster's own pending pods, which were scheduled first.
    """

    copies: int
    message: str
    stopped_by: str | None
    pods: list[Placed]
    placed: list[Placed]


async def capacity(
    objects: Iterable[Object] | Sandbox,
    of: Iterable[Object],
    profiles: Sequence[Profile] | None = None,
    settings: Settings | None = None,
    *,
    limit: int | None = None,
    on_progress: Progress | None = None,
) -> Capacity:
    """How many more copies of the workloads in `of` fit. Raises `InputError`.

    `of` is one copy with its pods and claims, as `manifests.load` returns it. Counting stops at `limit`
    copies, or by default at half a million pods.
    """
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be 1 or more, not {limit}")
    sandbox = await Sandbox.of(objects, profiles, settings, on_progress=on_progress)
    with sandbox.question(on_progress):
        await empty_departing(sandbox)
        with sandbox.world.only_scheduling():
            return await _count(sandbox, Copies(sandbox, of), limit)


async def _count(sandbox: Sandbox, copies: Copies, limit: int | None) -> Capacity:
    pods: list[Placed] = []
    limit = limit or max(1, MAX_MADE_OBJECTS // len(copies.pods))
    for count in range(limit):
        made: list[Placed] = []
        for wave in copies.make():
            if isinstance(outcome := await _start(sandbox, wave), Pending):
                return Capacity(count, outcome.message, outcome.pod, pods, sandbox.placed)
            made += outcome
        pods += made
    return Capacity(limit, "the count stopped at its limit, and more may fit", None, pods, sandbox.placed)


async def _start(sandbox: Sandbox, objects: Sequence[Object]) -> list[Placed] | Pending:
    """Create these in the world. Returns where the pods run, or else the first that does not."""
    world, keys = sandbox.world, [obj.key for obj in objects if isinstance(obj, Pod)]
    for obj in objects:
        try:
            await world.cluster.create(obj)
        except Refused as error:
            return Pending(obj.key if isinstance(obj, Pod) else keys[0], str(error))
    decided = len(sandbox.decisions)
    await world.settle()
    for key in keys:
        if (pod := world.pod(key)) is None:
            return Pending(key, "its node evicts it at once")
        if not pod.spec.node_name:
            return Pending(key, sandbox.why_pending(pod))
        if reason := world.controllers.refusals.reasons.get(key):
            return Pending(key, reason)
    order = {each.pod.key: position for position, each in enumerate(sandbox.decisions[decided:])}
    del sandbox.decisions[decided:]
    started = (pod for key in sorted(keys, key=lambda key: order.get(key, -1)) if (pod := world.pod(key)))
    return [Placed(pod.key, pod.spec.node_name) for pod in started]
