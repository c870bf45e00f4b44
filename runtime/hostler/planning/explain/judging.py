"""Each pod alone against the unchanged cluster."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from hostler.controllers import settle
from hostler.engine.engine import Engine, Engines
from hostler.engine.errors import PluginError
from hostler.framework.cycle_state import CycleState
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object, Pod
from hostler.planning.as_it_is import engines_over
from hostler.planning.explain.blockers import blockers
from hostler.planning.explain.case import Case
from hostler.planning.explain.groups import Groups
from hostler.planning.explain.notes import notes
from hostler.planning.explain.priority import priority_remedy
from hostler.planning.explain.remedies import remedies
from hostler.planning.explain.report import Explanation, Preemption
from hostler.planning.explain.subjects import chosen
from hostler.planning.explain.verdicts import gate, verdicts
from hostler.scheduling.offline import OfflineLoop
from hostler.snapshot.pod_info import PodInfo

_MAX_KEPT_VERDICTS = 500_000


async def explain(
    objects: Iterable[Object],
    profiles: Sequence[Profile] | None = None,
    settings: Settings | None = None,
    *,
    pods: Sequence[str] = (),
    namespace: str | None = None,
) -> list[Explanation]:
    """Judge the pods with these names (default: every pending one), each alone against the objects.

    A name is ``namespace/name``, ``deployment/web`` and its like, or a pod's name alone. The last two are
    looked for in `namespace`, or else must be unique. An unknown one raises `InputError`.
    Replicas' explanations share their lists, so do not change them.
    """
    objects = settle(objects)
    judge = Judge.over(objects, profiles, settings)
    return [await judge.explain_with_notes(pod) for pod in chosen(objects, pods, namespace)]


async def explain_pod(engines: Engines, pod: Pod, others: Iterable[Pod] = ()) -> Explanation:
    """Judge one pod on a snapshot that is already there, such as a leased one. It is left as it was.

    `others` has the rest of its group, if it is in one.
    """
    return await Judge(engines, others).explain(pod)


class Judge:
    """Good for as long as the snapshot does not change.

    The filters and scorers run for every pod, since a plugin may read a pod's name. What follows from their
    answers (verdicts, preemption, blockers, remedies) is worked out once for replicas that got the same.
    """

    def __init__(self, engines: Engines, pods: Iterable[Pod]) -> None:
        self._engines, self._groups = engines, Groups(engines, pods)
        self._kept: dict[Hashable, Explanation] = {}
        self._unshown: list[Pod] = []  # the pending pods, if no running scheduler shows them to its plugins

    @classmethod
    def over(
        cls, objects: Sequence[Object], profiles: Sequence[Profile] | None, settings: Settings | None
    ) -> "Judge":
        judge = cls(engines_over(objects, profiles, settings), pending := chosen(objects, ()))
        judge._unshown = list(pending)
        return judge

    async def explain_with_notes(self, pod: Pod) -> Explanation:
        """For a pod that was read from elsewhere, where the input may be incomplete or out of date."""
        found = await self.explain(pod)
        return replace(found, notes=list(notes(pod, found, self._engines)))

    async def explain(self, pod: Pod) -> Explanation:
        """A placed pod is judged as if lifted off its node. A plugin's failure is an answer, not an error."""
        if self._unshown:
            await self._show_backlogs()
        lifted = PodInfo(replace(pod, spec=replace(pod.spec, node_name="")) if pod.spec.node_name else pod)
        engine = self._engines.of(lifted)
        lifted = lifted.under(engine.features)
        store, current_node = engine.store, pod.spec.node_name or None
        with store.forked():
            if (placement := store.placement(lifted.uid)) and not placement.nominated:
                current_node = placement.node_name
                if store.row(current_node) is not None:
                    store.unschedule_pod(lifted.namespace, lifted.name, current_node)
                store.release(lifted.uid)
            try:
                found = await self._judge(engine, lifted, is_special=bool(placement or current_node))
            except PluginError as error:
                found = Explanation(pod=pod.key, profile=engine.profile.name, message=str(error), error=True)
        if pod.metadata.deletion_timestamp and not current_node:
            return replace(found, message="it is being deleted", node=None, preemption=None, remedies=[])
        if current_node or found.error:
            return replace(found, current_node=current_node)
        if found.message and not found.gated and not self._groups.key(lifted):
            return replace(found, message=engine.with_wait(lifted, found.message))
        return await self._groups.amend(found, lifted)

    async def _show_backlogs(self) -> None:
        pods, self._unshown = self._unshown, []
        if any(engine.dispatcher for engine in self._engines):
            loop = OfflineLoop(self._engines, lambda decisions: None, raises=False, dispatch=True)
            loop.add(PodInfo(pod) for pod in pods if not pod.metadata.deletion_timestamp)
            await loop.show_backlogs()

    async def _judge(self, engine: Engine, pod: PodInfo, *, is_special: bool) -> Explanation:
        held, state = gate(engine, pod), CycleState(dry_run=True)
        outcome, scores, best = await engine.examine(pod, state)
        node = None if held else best
        has_own_claims = pod.spec.resource_claims or any(volume.ephemeral for volume in pod.spec.volumes)
        failed = None if outcome.failed is None else outcome.failed.tobytes()
        answers = failed, *(column.tobytes() for column in scores.values())
        key = pod.uid if is_special or has_own_claims else (pod.template, held, outcome.message, answers)
        if kept := self._kept.get(key):
            return replace(kept, pod=pod.key, node=node)

        nodes = verdicts(engine.store.nodes, outcome, scores)
        message, preemption = held and held[1].message, None
        if not best and not held:
            message, plan = await engine.post_filter(pod, outcome, state)
            if plan and plan.node_name:
                preemption = Preemption(plan.node_name, [victim.key for victim in plan.victims])
        await engine.driver.pause()
        in_the_way = blockers(Case(pod, engine.store), nodes)
        await engine.driver.pause()
        advice = [] if node else await remedies(engine, pod, in_the_way)
        with suppress(PluginError):
            may_rise = not (best or held or preemption or self._groups.key(pod))  # A gang preempts as one.
            if may_rise and (raised := await priority_remedy(engine, pod)):
                advice.append(raised)
        if len(self._kept) * len(nodes) > _MAX_KEPT_VERDICTS:
            del self._kept[next(iter(self._kept))]
        found = self._kept[key] = Explanation(
            pod=pod.key,
            message=message,
            nodes=nodes,
            preemption=preemption,
            node=node,
            profile=engine.profile.name,
            gated=bool(held),
            blockers=in_the_way,
            remedies=advice,
        )
        return found
