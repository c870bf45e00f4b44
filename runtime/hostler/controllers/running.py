"""Starting controllers on a cluster."""

from dataclasses import dataclass
from typing import NoReturn

import anyio
from anyio.abc import TaskStatus

from hostler.cluster.protocol import Cluster
from hostler.controllers.budgets import Budgets
from hostler.controllers.claims import Claims
from hostler.controllers.kubelet import Kubelet
from hostler.controllers.loop import ControlLoop
from hostler.controllers.replacements import Replacements
from hostler.controllers.stateful_sets import StatefulSets
from hostler.controllers.volumes import Volumes


@dataclass(frozen=True)
class Controllers:
    """What running controllers can be asked. Objects are named by their keys."""

    _loop: ControlLoop
    _stateful_sets: StatefulSets

    def blockers(self) -> dict[str, str]:
        """The blocking pod of each StatefulSet that has one."""
        return self._stateful_sets.blockers()

    def waiting(self) -> dict[str, str]:
        """The replicas of StatefulSets that are not made yet, each with the blocking pod that it waits on."""
        return self._stateful_sets.waiting()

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
    task_status: TaskStatus[Controllers] = anyio.TASK_STATUS_IGNORED,
) -> NoReturn:
    """Stand in for the kubelets and kube-controller-manager of an embedded cluster, until cancelled.

    It is started once everything is listed and has had a first pass. With `offline`, time plays no part:
    pods never finish or follow a lost node, and ``minReadySeconds`` is ignored. The delays are the
    kubelet's, and matter only to a cluster without `instant_pods`.

    With `paced`, later passes happen only on `Controllers.step`. Call it whenever all other tasks are
    blocked, and what the controllers do cannot depend on the order in which those tasks ran.
    """
    loop = ControlLoop(cluster)
    Kubelet(loop, start_delay_s=start_delay_s, stop_delay_s=stop_delay_s, finish=not offline)
    Replacements(loop, collect=not offline)
    controllers = Controllers(loop, StatefulSets(loop, offline=offline))
    Claims(loop)
    Volumes(loop)
    Budgets(loop)
    await loop.run(lambda: task_status.started(controllers), paced=paced)


async def run_stateful_sets(
    cluster: Cluster, *, task_status: TaskStatus[Controllers] = anyio.TASK_STATUS_IGNORED
) -> NoReturn:
    """Run the StatefulSet controller alone, until cancelled. A real cluster must not run its own too."""
    loop = ControlLoop(cluster)
    controllers = Controllers(loop, StatefulSets(loop))
    await loop.run(lambda: task_status.started(controllers))
