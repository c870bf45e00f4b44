"""Judging another scheduler's bindings, and writing nothing.

The shadow stands between the cluster and a paused scheduler. It holds each binding back until it has been
judged, so the snapshot is then exactly the cluster as the watch showed it just before.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import NoReturn

import anyio
import msgspec
import structlog

from hostler.actors.inspection import Inspection
from hostler.actors.release import release_of
from hostler.cluster.errors import Refused
from hostler.cluster.protocol import Cluster, K, Listing, Notice, WatchEvent
from hostler.engine.engine import Engines
from hostler.engine.errors import PluginError
from hostler.framework.cycle_state import CycleState
from hostler.objects import Pod
from hostler.objects.features import Release
from hostler.snapshot.pod_info import PodInfo

_log = structlog.get_logger()

MAX_DISAGREEMENTS = 200
_SUMMARY_EVERY_S = 60.0


class Judgement(msgspec.Struct, frozen=True):
    """`verdict` is ``best``, ``outscored``, ``infeasible`` or ``unjudged``. `scores` are those of the `node`
    that the pod was bound to, and `best_scores` those of the node that we would have chosen."""

    pod: str
    node: str
    verdict: str
    reasons: list[str] = []
    best_node: str | None = None
    scores: dict[str, int] = {}
    best_scores: dict[str, int] = {}


async def judge(engines: Engines, pod: Pod, node_name: str) -> Judgement:
    info = PodInfo(pod)
    if engines.first.store.row(node_name) is None:
        return Judgement(pod.key, node_name, "unjudged", ["the node is not known"])
    try:
        outcome, scores, best = await engines.of(info).examine(info, CycleState(dry_run=True))
    except PluginError as error:
        return Judgement(pod.key, node_name, "unjudged", [str(error)])
    if reasons := [f"{plugin}: {status.message}" for plugin, status in outcome.rejections(node_name)]:
        return Judgement(pod.key, node_name, "infeasible", reasons, best)

    def scores_of(name: str) -> dict[str, int]:
        position = outcome.position(name) or 0
        rank = position if outcome.failed is None else position - int(outcome.failed[:position].sum())
        return {plugin: int(column[rank]) for plugin, column in scores.items()}

    theirs, ours = scores_of(node_name), scores_of(best or node_name)
    verdict = "best" if sum(theirs.values()) >= sum(ours.values()) else "outscored"
    return Judgement(pod.key, node_name, verdict, [], best, theirs, ours)


class Shadow:
    """A `Cluster` that refuses every write. `counts` has the bindings by verdict, and `disagreements` the
    latest of each verdict but ``best``, so that many mild ones cannot push out a grave one."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self.selects_fields = cluster, getattr(cluster, "selects_fields", False)
        self._inspection: Inspection | None = None
        self.disagreements = {
            verdict: deque[Judgement](maxlen=MAX_DISAGREEMENTS)
            for verdict in ("infeasible", "outscored", "unjudged")
        }
        self.counts = dict.fromkeys(["best", *self.disagreements], 0)

    async def run(self, inspection: Inspection) -> NoReturn:
        """Judge from now on, against this scheduler's snapshot."""
        self._inspection = inspection
        while True:
            await anyio.sleep(_SUMMARY_EVERY_S)
            self.log_summary()

    def summary(self) -> dict[str, float | None]:
        counts = self.counts
        feasible = counts["best"] + counts["outscored"]
        judged = feasible + counts["infeasible"]
        return {
            "judged_count": judged,
            **{f"{verdict}_count": count for verdict, count in counts.items()},
            "feasible_share": feasible / judged if judged else None,
            "best_share": counts["best"] / judged if judged else None,
        }

    def log_summary(self) -> None:
        _log.info("agreement so far", **self.summary())

    async def list(self, kind: type[K], **selector: str) -> Listing[K]:
        return await self._cluster.list(kind, **selector)

    async def release(self) -> Release:
        return await release_of(self._cluster)

    async def get(self, kind: type[K], key: str) -> K:
        return await self._cluster.get(kind, key)

    async def watch(
        self,
        kind: type[K],
        since: str,
        deliver: Callable[[Sequence[WatchEvent[K]]], Awaitable[None]],
        **selector: str,
    ) -> None:
        async def judge_and_deliver(events: Sequence[WatchEvent[K]]) -> None:
            start, pending_here = 0, set()
            for position, event in enumerate(events):
                pod = event.object
                if not isinstance(pod, Pod) or event.deleted:
                    continue
                if not pod.spec.node_name:
                    pending_here.add(pod.key)
                elif pod.key in pending_here or self._while_pending(pod):
                    await deliver(events[start:position])
                    start = position
                    await self._judge(pod)
            await deliver(events[start:])

        await self._cluster.watch(kind, since, judge_and_deliver if kind is Pod else deliver, **selector)

    def _while_pending(self, bound: Pod) -> Pod | None:
        known = self._inspection.known(Pod).get(bound.key) if self._inspection else None
        return (
            known if known and known.metadata.uid == bound.metadata.uid and not known.spec.node_name else None
        )

    async def _judge(self, bound: Pod) -> None:
        if self._inspection and (pod := self._while_pending(bound)):
            async with self._inspection.query() as engines:
                judgement = await judge(engines, pod, bound.spec.node_name)
            self.counts[judgement.verdict] += 1
            if judgement.verdict != "best":
                self.disagreements[judgement.verdict].append(judgement)
            if judgement.verdict == "infeasible":
                _log.warning("we would refuse this binding", **msgspec.structs.asdict(judgement))

    async def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise Refused("a shadow writes nothing")

    create = patch = delete = bind = set_pod_condition = _refuse

    def notify(self, notice: Notice) -> None:
        pass
