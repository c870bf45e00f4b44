"""Each pod alone against the unchanged cluster."""

from collections.abc import Iterable, Sequence

from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engines
from hostler.framework.cycle_state import CycleState
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object, Pod
from hostler.planning.explain.report import Explanation, Preemption
from hostler.planning.explain.verdicts import verdicts
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore


async def explain(
    objects: Iterable[Object], profiles: Sequence[Profile] | None = None, settings: Settings | None = None
) -> list[Explanation]:
    objects = list(objects)
    engines = Engines(
        profiles or [Profile.default()], SnapshotStore(objects), AsyncDriver(), settings or Settings()
    )
    pending = [p for p in objects if isinstance(p, Pod) and not p.spec.node_name and not p.finished]
    return [await explain_pod(engines, pod) for pod in pending]


async def explain_pod(engines: Engines, pod: Pod) -> Explanation:
    info, state = PodInfo(pod), CycleState(dry_run=True)
    engine = engines.of(info)
    outcome, scores, best = await engine.examine(info, state)
    nodes = verdicts(engine.store.nodes, outcome, scores)
    message, plan = (None, None) if best else await engine.post_filter(info, outcome, state)
    preemption = (
        Preemption(plan.node_name, [v.key for v in plan.victims]) if plan and plan.node_name else None
    )
    return Explanation(
        pod=pod.key,
        message=message,
        nodes=nodes,
        preemption=preemption,
        node=best,
        profile=engine.profile.name,
    )
