"""How many more copies of these workloads fit? The scheduler places one after another until one does not."""

from collections.abc import Iterable, Sequence

import msgspec

from hostler.errors import InputError
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.manifests.limits import MAX_MADE_OBJECTS
from hostler.objects import Object
from hostler.planning.copies import Copies
from hostler.planning.sandbox import Progress, Sandbox
from hostler.planning.simulate import Placed


class Capacity(msgspec.Struct, frozen=True):
    """Only whole `copies` count, and `pods` says where theirs went. `message` says why `stopped_by`, a pod of
    the next copy, does not fit; if that is None, the count has reached its limit. `placed` are the cluster's
    pending pods, which came first."""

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
    """`of` is one copy, with its pods and claims, as `manifests.load` gives it. Raises `InputError`.

    The count ends at `limit` copies, or by default at half a million pods.
    """
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be 1 or more, not {limit}")
    sandbox = await Sandbox.of(objects, profiles, settings, on_progress=on_progress)
    pods: list[Placed] = []
    with sandbox.question(on_progress):
        copies = Copies(sandbox, of)
        limit = limit or max(1, MAX_MADE_OBJECTS // len(copies.pods))
        for count in range(limit):
            placements, refused = await sandbox.schedule(copies.make())
            if refused:
                pod, message = next(iter(refused.items()))
                return Capacity(count, message, pod.key, pods, sandbox.placed)
            pods += (Placed(placement.pod.key, placement.node_name) for placement in placements)
    return Capacity(limit, "the count stopped at its limit, and more may fit", None, pods, sandbox.placed)
