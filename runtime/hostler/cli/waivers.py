"""What ``--ignore`` let a plan do: the planner's own rules are asked again, with each obstacle put back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from hostler.cli.answer import Waiver
from hostler.planning.evictions import Evictions, Obstacle, tenants
from hostler.planning.sandbox import Sandbox
from hostler.planning.simulate import Preempted
from hostler.snapshot.pod_info import PodInfo
from hostler.wording import some

_OBSTACLES: dict[Obstacle, str] = {
    "budget": "disruption budgets",
    "no-controller": "pods that nothing replaces",
    "local-storage": "local storage",
    "safe-to-evict": "annotations that forbid eviction",
}


def evicted(sandbox: Sandbox, nodes: Iterable[str], preempted: Iterable[Preempted]) -> list[PodInfo]:
    """The pods that must leave these nodes, and the victims of their replacements."""
    leaving = [pod for name in nodes for pod in tenants(sandbox.store.node(name))]
    return leaving + running(sandbox, {each.pod for each in preempted} - {pod.key for pod in leaving})


def running(sandbox: Sandbox, keys: Iterable[str]) -> list[PodInfo]:
    """Those of these pods that are there before the plan."""
    return [PodInfo(pod) for key in sorted(keys) if (pod := sandbox.world.pod(key))]


def ignored(
    sandbox: Sandbox, ignore: Iterable[Obstacle], plans: Iterable[Sequence[PodInfo]], *, wait: bool = True
) -> list[Waiver]:
    """Each of the `plans` is the pods that one plan evicts. It is read only if something is ignored."""
    obstacles, everything = list(dict.fromkeys(ignore)), set(get_args(Obstacle))
    plans, waivers = list(plans) if obstacles else [], []
    for obstacle in obstacles:
        lax, strict = (Evictions(sandbox, each, wait=wait) for each in (everything, everything - {obstacle}))
        overridden = {
            pod.key: reason
            for pods in plans
            for pod, reason in strict.forbidden(pods, Counter()).items()
            if not lax.forbidden([pod], Counter())
        }
        remark = _budgets_passed_over(sandbox, plans) if obstacle == "budget" else ""
        waivers.append(Waiver(obstacle, _OBSTACLES[obstacle], sorted(overridden.items()), remark))
    return waivers


def _budgets_passed_over(sandbox: Sandbox, plans: Iterable[Sequence[PodInfo]]) -> str:
    """A budget that allows the first eviction may yet refuse a later one, so all are named."""
    covering = sandbox.world.cluster.storage.budgets.covering
    if keys := sorted({key for pods in plans for pod in pods for key in covering(pod.pod)}):
        return f"These disruption budgets cover pods that must go, and were not consulted: {some(keys, 10)}."
    return "No disruption budget covers a pod that must go."
