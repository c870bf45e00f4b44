"""The questions about outages."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Node, Object
from hostler.planning.census import Census
from hostler.planning.departing import empty_departing
from hostler.planning.losses import domains, single_losses
from hostler.planning.outage.node_loss import NodeLoss
from hostler.planning.outage.replacements import Replacements
from hostler.planning.outage.report import Outage, harm
from hostler.planning.outage.scenario import Scenario
from hostler.planning.outage.zones import Zones
from hostler.planning.sandbox import Progress, Sandbox
from hostler.planning.ties import draw_count

K = TypeVar("K")

_SPARE_PLACEMENTS = 6000
"""For the draws of all the losses of one question."""
_FEWER_DRAWS = "some losses leave little room, and got fewer draws of ties than each would get if asked alone"
_ONCE_DELETED = "It would come back once the dead nodes are deleted."


async def outage(
    objects: Iterable[Object] | Sandbox,
    nodes: Iterable[str],
    profiles: Sequence[Profile] | None = None,
    settings: Settings | None = None,
    *,
    delete_nodes: bool = False,
    on_progress: Progress | None = None,
) -> Outage:
    """What survives the death of these nodes, what comes back, and why the rest does not.

    The Node objects stay, unreachable, unless `delete_nodes` has them go as a cloud would. Raises
    `InputError` for a node that does not exist.
    """
    sandbox = await Sandbox.of(objects, profiles, settings, on_progress=on_progress)
    names = list(dict.fromkeys(nodes))
    with sandbox.question(on_progress):
        sandbox.check_nodes(names)
        await empty_departing(sandbox, but=names)
        [result] = (await _play_each(sandbox, {None: names}, delete_nodes)).values()
        if result.recovers or delete_nodes:
            return result
        [deleted] = (await _play_each(sandbox, {None: names}, True)).values()
    stuck = {(each.kind, each.name) for each in deleted.workloads if each.missing}
    workloads = [
        replace(each, reason=f"{each.reason.rstrip('.')}. {_ONCE_DELETED}")
        if each.missing and (each.kind, each.name) not in stuck
        else each
        for each in result.workloads
    ]
    return replace(result, workloads=workloads)


async def outage_each(
    objects: Iterable[Object] | Sandbox,
    profiles: Sequence[Profile] | None = None,
    settings: Settings | None = None,
    *,
    by: str | None = None,
    among: Collection[str] | None = None,
    delete_nodes: bool = False,
    on_progress: Progress | None = None,
) -> dict[tuple[str, str], Outage]:
    """The `outage` of each node and of each zone, worst first.

    Each key is ``node`` or the zone's label, with the node's or zone's name. With `by`, nodes are grouped by
    that label instead. `among` names the only nodes to consider, and leaves the zones out. Raises
    `InputError` if no node has the label.
    """
    sandbox = await Sandbox.of(objects, profiles, settings, on_progress=on_progress)
    with sandbox.question(on_progress):
        losses = single_losses(sandbox, by, among)
        await empty_departing(sandbox)
        outages = await _play_each(sandbox, losses, delete_nodes)
    ranked = sorted(losses, key=lambda key: harm(outages[key].workloads), reverse=True)
    return {key: outages[key] for key in ranked}


async def first_fatal_loss(sandbox: Sandbox, *, delete_nodes: bool = False) -> Outage | None:
    """The outage of some one node from which the cluster does not recover. It may be asked in a fork."""
    with sandbox.question(None):
        losses = domains(sandbox, None, None)
        await empty_departing(sandbox)
        outages = await _play_each(sandbox, losses, delete_nodes, stops_at_fatal=True)
    return next((each for each in outages.values() if not each.recovers), None)


async def _play_each(
    sandbox: Sandbox, losses: Mapping[K, list[str]], delete_nodes: bool, *, stops_at_fatal: bool = False
) -> dict[K, Outage]:
    before, zones, known = Census(sandbox), Zones(sandbox.world.cluster.objects(Node)), Replacements(sandbox)
    outages, tight = dict[K, Outage](), dict[K, Scenario]()
    # The largest go first, as they show the most replacements.
    for key in sorted(losses, key=lambda key: -len(losses[key])):
        scenario = Scenario(sandbox, NodeLoss(sandbox, losses[key], zones, delete_nodes=delete_nodes), before)
        outages[key] = await scenario.play(known)
        if stops_at_fatal and not outages[key].recovers:
            return outages
        if scenario.placement_count:
            tight[key] = scenario
    spare = _SPARE_PLACEMENTS
    for turn, key in enumerate(sorted(tight, key=lambda key: not outages[key].recovers)):
        size, first = tight[key].placement_count, outages[key]
        count = min(draw_count(size), max(spare // (len(tight) - turn) // size, int(spare >= size)))
        spare -= count * size
        outages[key] = await tight[key].with_other_ties(first, count)
        if stops_at_fatal and not outages[key].recovers:
            break
        if outages[key].recovers and count < draw_count(size):
            outages[key] = replace(first, warnings=[*first.warnings, _FEWER_DRAWS])
    return outages
