"""The search on nodes where victims are not simply the node's own pods of lower priority: because they are
in gangs, hold devices, or are for another plugin to allow."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from hostler import Mask, PodInfo, SnapshotView
from hostler_plugins.preemption.lower_bounds import LowerBounds
from hostler_plugins.preemption.preemptor import Preemptor
from hostler_plugins.preemption.shortlist import FEW_NODES, Shortlist
from hostler_plugins.preemption.victims import Eviction

_MAX_FOUND, _MAX_FOUND_BY_NEXT_MEMBER = 100, 2


class UnitSearch:
    """On a large cluster, the like members of a gang share a shortlist, and so cost little more than one."""

    def __init__(self, snapshot: SnapshotView) -> None:
        self._snapshot = snapshot
        self._last: tuple[PodInfo, Shortlist] | None = None

    async def run(
        self, preemptor: Preemptor, bounds: LowerBounds, candidates: Mask, sample: int
    ) -> list[Eviction]:
        """Evictions that would do, among which is the cheapest of the sample."""
        pod, units = preemptor.pod, preemptor.units
        found, is_shared = {}, units.own_gang is not None and candidates.sum() > FEW_NODES
        if is_shared and (shortlist := self._left_for(preemptor)):
            next_member = replace(preemptor, reasons=Counter())  # a fresh search gives the reasons
            found = await shortlist.search(next_member, bounds, candidates, _MAX_FOUND_BY_NEXT_MEMBER)
            units = next_member.units
        if not found:
            await bounds.catch_up(preemptor.handle.pause)
            rows = bounds.best_first(candidates)
            shortlist = Shortlist(iter(list(rows)) if is_shared else rows, sample)
            found = await shortlist.search(preemptor, bounds, candidates, _MAX_FOUND)
        self._last = (pod, shortlist) if is_shared and shortlist else None
        nodes = self._snapshot.nodes
        return [
            Eviction(nodes[row].name, [p for unit in each for p in unit.pods], units.cost(*each).violations)
            for row, each in found.items()
        ]

    def chose(self, pod: PodInfo, victims: Sequence[PodInfo]) -> None:
        """The next member may find it cheaper on the nodes that these victims leave."""
        if self._last and self._last[0] is pod:
            records = filter(None, (self._snapshot.placement(victim.uid) for victim in victims))
            rows = {self._snapshot.row(record.node_name) for record in records}
            self._last[1].changed = sorted(row for row in rows if row is not None)

    def _left_for(self, preemptor: Preemptor) -> Shortlist | None:
        """The list of a like member that is placed on this fork, where records have no attempt number."""
        if self._last is None or self._last[0].requests != preemptor.pod.requests:
            return None
        is_sibling = preemptor.units.gang_of(self._last[0]) == preemptor.units.own_gang
        record = self._snapshot.placement(self._last[0].uid) if is_sibling else None
        is_on_fork = record and not (record.attempt or record.nominated or record.pod.spec.node_name)
        return self._last[1] if is_on_fork else None
