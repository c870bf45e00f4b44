"""The controllers that a stream needs: those of claims, volumes, nodes and lifetimes.

Workloads and budgets have none here. Only the stream makes pods, whatever their owners want.
"""

from functools import partial
from typing import NoReturn

import anyio
from anyio.abc import TaskStatus

from hostler.cluster.embedded import EmbeddedCluster
from hostler.controllers.claims import Claims
from hostler.controllers.feeds import JournalFeed
from hostler.controllers.finished_pods import FinishedPods
from hostler.controllers.kubelet import LIFETIME_ANNOTATION, Kubelet
from hostler.controllers.loop import ControlLoop, Time
from hostler.controllers.nodes import NodeLifecycle, PodsByNode
from hostler.controllers.refusals import Refusals
from hostler.controllers.volumes import Volumes
from hostler.objects import Object, PersistentVolumeClaim, Pod


def needs_controllers(obj: Object) -> bool:
    """They cost time at every write, so a stream without claims and lifetimes runs none."""
    if type(obj) is not Pod:
        return type(obj) is PersistentVolumeClaim
    spec = obj.spec
    if spec.resource_claims or LIFETIME_ANNOTATION in obj.metadata.annotations:
        return True
    return bool(spec.volumes) and any(volume.ephemeral for volume in spec.volumes)


async def run_stream_controllers(
    cluster: EmbeddedCluster, *, task_status: TaskStatus[ControlLoop] = anyio.TASK_STATUS_IGNORED
) -> NoReturn:
    loop = ControlLoop(JournalFeed(cluster), cluster.clock, Time.REAL)
    by_node = PodsByNode(loop)
    NodeLifecycle(loop, by_node, evicts_at_start=False)
    Claims(loop)
    Volumes(loop)
    Kubelet(loop, by_node, Refusals(loop, by_node), start_delay_s=0, stop_delay_s=0)
    FinishedPods(loop)
    await loop.run(partial(task_status.started, loop))
