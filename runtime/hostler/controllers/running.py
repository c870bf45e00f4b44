"""Starting controllers on a cluster."""

from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import anyio
from anyio.abc import TaskStatus

from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.embedded.clock import Clock
from hostler.cluster.protocol import Cluster
from hostler.controllers.budgets import Budgets
from hostler.controllers.claims import Claims
from hostler.controllers.feeds import Feed, JournalFeed, WatchFeed
from hostler.controllers.finished_pods import FinishedPods
from hostler.controllers.kubelet import Kubelet
from hostler.controllers.loop import ControlLoop, Time
from hostler.controllers.nodes import NodeLifecycle, PodsByNode
from hostler.controllers.refusals import Refusals
from hostler.controllers.volumes import Volumes
from hostler.controllers.workloads import Workloads


class ControlPlane:
    """The kubelets and kube-controller-manager. Where several have work, the one made first goes first.

    `for_planning`, StatefulSets take the steps that a real cluster's would, and the pods on nodes that are
    tainted from the start are left for the planner to evict.
    """

    def __init__(
        self,
        loop: ControlLoop,
        *,
        start_delay_s: float = 0,
        stop_delay_s: float = 0,
        kubelet: bool = True,
        for_planning: bool = False,
    ) -> None:
        by_node = PodsByNode(loop)
        self.lifecycle = NodeLifecycle(
            loop, by_node, evicts_at_start=not for_planning, awaits_reports=not kubelet
        )
        Claims(loop)
        self.volumes, self.refusals = Volumes(loop), Refusals(loop, by_node)
        if kubelet:
            Kubelet(loop, by_node, self.refusals, start_delay_s=start_delay_s, stop_delay_s=stop_delay_s)
        self.workloads = Workloads(loop, upstream_order=for_planning)
        FinishedPods(loop)
        self.budgets = Budgets(loop, self.workloads.ownership.workloads)


@dataclass(frozen=True)
class Controllers:
    """What running controllers can be asked. Objects are named by their keys."""

    _loop: ControlLoop
    _workloads: Workloads

    def blockers(self) -> dict[str, str]:
        """The blocking pod of each StatefulSet that has one."""
        return self._workloads.blockers()

    def waiting(self) -> dict[str, str]:
        """The replicas of StatefulSets that are not made yet, each with the blocking pod that it waits on."""
        return self._workloads.waiting()

    def failures(self) -> dict[str, str]:
        """The objects whose last write failed, such as a set whose pod was refused, each with the error."""
        return self._loop.failures()

    async def step(self) -> bool:
        """Have paced controllers act on what they have seen. Returns False if there was nothing new."""
        return await self._loop.step()


async def run_controllers(
    cluster: Cluster,
    *,
    offline: bool = False,
    paced: bool = False,
    start_delay_s: float = 0,
    stop_delay_s: float = 0,
    kubelet: bool = True,
    task_status: TaskStatus[Controllers] = anyio.TASK_STATUS_IGNORED,
) -> NoReturn:
    """Simulate the kubelets and kube-controller-manager of an embedded cluster, until cancelled.

    The task counts as started once the controllers have listed everything and made one pass. With `offline`,
    they ignore time: pods never finish, the pods of a lost node stay, CronJobs create no Jobs, and
    ``minReadySeconds`` has no effect.

    The delays are how long a pod takes to start and stop, on a cluster without ``instant_pods``. With
    `kubelet` false, the caller starts and stops pods.

    With `paced`, later passes happen only on `Controllers.step`. Call that whenever all other tasks are
    blocked, and the result will not depend on the order in which tasks ran.
    """
    feed = JournalFeed(cluster) if isinstance(cluster, EmbeddedCluster) else WatchFeed(cluster)
    loop = _loop_on(feed, Time.NONE if offline else Time.REAL)
    plane = ControlPlane(loop, start_delay_s=start_delay_s, stop_delay_s=stop_delay_s, kubelet=kubelet)
    is_timed = bool(start_delay_s or stop_delay_s) or not offline
    started = partial(task_status.started, Controllers(loop, plane.workloads))
    await loop.run(started, paced=paced, is_timed=is_timed)


async def run_stateful_sets(
    cluster: Cluster, *, task_status: TaskStatus[Controllers] = anyio.TASK_STATUS_IGNORED
) -> NoReturn:
    """Run the StatefulSet controller alone, until cancelled. A real cluster must not run its own too."""
    loop = _loop_on(WatchFeed(cluster), Time.REAL)
    await loop.run(partial(task_status.started, Controllers(loop, Workloads(loop, stands_in=False))))


async def run_pod_controllers(
    cluster: Cluster, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED
) -> NoReturn:
    """What bare pods need of kube-controller-manager, for a real API server that has none."""
    loop = _loop_on(WatchFeed(cluster), Time.REAL)
    NodeLifecycle(loop, PodsByNode(loop), evicts_at_start=True, awaits_reports=True)
    Claims(loop)
    FinishedPods(loop)
    await loop.run(task_status.started)


def _loop_on(feed: Feed, kind_of_time: Time) -> ControlLoop:
    clock = feed.cluster.clock if isinstance(feed.cluster, EmbeddedCluster) else Clock(is_real=True)
    return ControlLoop(feed, clock, kind_of_time)
