"""What a plugin can reach beyond its arguments."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import anyio
import msgspec

from hostler.cluster.protocol import K
from hostler.framework.cycle_state import CycleState
from hostler.framework.status import Status
from hostler.objects import Document, Object, Pod
from hostler.objects.features import Features
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Mask
from hostler.snapshot.view import SnapshotView


class Diagnosis(Protocol):
    """Why no node fits. A node counts under its first failing filter."""

    @property
    def message(self) -> str:
        """kube-scheduler's sentence: ``0/3 nodes are available: ...``."""

    def rejection(self, node_name: str) -> tuple[str, Status] | None:
        """The plugin that ruled the node out, and its answer."""

    def resolvable(self) -> Mask:
        """Which of the snapshot's nodes might fit if pods were removed."""


class Nomination(msgspec.Struct, frozen=True):
    """From ``post_filter``: evict these pods, and hold their room on the node meanwhile.

    With no `node_name`, it drops the pod's earlier nomination, and `reason` says why. Victims may be on any
    node. Each of the `units` lists some of them that go together: once one is evicted, so are the rest.
    """

    node_name: str = ""
    victims: tuple[PodInfo, ...] = ()
    reason: str = ""
    units: tuple[tuple[PodInfo, ...], ...] = ()

    def __post_init__(self) -> None:
        if not (isinstance(self.node_name, str) and isinstance(self.reason, str)):
            raise TypeError("a nomination's node_name and reason must be strings")
        if not isinstance(self.victims, tuple | list) or not all(
            isinstance(v, PodInfo) for v in self.victims
        ):
            raise TypeError("a nomination's victims must be a tuple of PodInfo, such as those in node.pods")
        if self.units and not {pod for unit in self.units for pod in unit} <= set(self.victims):
            raise TypeError("a nomination's units must be made of its victims")


class Trial(Protocol):
    """One pod and one node on a fork, which is reverted when the block ends."""

    def remove(self, other: PodInfo, *, free_devices: bool = False) -> None:
        """Take a pod off its node, which may be another. With `free_devices`, it gives up its claims too."""

    def add(self, other: PodInfo) -> None:
        """Put a pod on the node, or back where it was."""

    async def rejection(self) -> Status | None:
        """Run the profile's filters as things now stand. None means that the pod fits."""


class GroupTrial(Protocol):
    """Tentative placements for a gang. All are kept if ``place_group`` succeeds, and undone if not."""

    @property
    def may_preempt(self) -> bool:
        """False where nothing may be evicted, as while the group's earlier victims are still leaving."""

    async def place(self, pod: PodInfo, among: Mask | None = None, *, preempt: bool = False) -> str | None:
        """Put the pod on its best node of those in the mask. Returns why it does not fit, or None if it does.

        With `preempt`, the profile's ``post_filter`` may make room. Then the group is nominated, not bound.
        """

    def evict(self, unit: Sequence[PodInfo]) -> None:
        """Remove these running pods, as victims that must be evicted together.

        Call it only if `may_preempt` is true, and before placing any pod.
        """

    def undo(self) -> None:
        """Take back the last placement, and the evictions that ``place`` made for it."""

    def evicted(self) -> list[PodInfo]:
        """The pods that must go for the placements so far."""

    def clear(self) -> None:
        """Take back every placement and eviction so far."""


class ClusterAccess(Protocol):
    """The cluster, for plugins that bind. Failures are `ClusterError`s."""

    @property
    def simulated(self) -> bool:
        """Whether it is the embedded cluster. Then a plugin must change nothing outside the process."""

    def may_write(self) -> bool:
        """False once another replica may be leading. The writes here see to that themselves; a plugin that
        writes by other means must ask just before it does."""

    async def bind(self, pod: Pod, node_name: str) -> None: ...

    async def get(self, kind: type[K], key: str) -> K: ...

    async def patch(self, kind: type[K], key: str, changes: Document, *, status: bool = False) -> K:
        """Apply a JSON merge patch. The snapshot has the result before the pod's room can be released."""

    async def create(self, obj: K) -> K:
        """Add an object. If its kind is watched, this returns once the watch has shown it."""

    async def delete(self, kind: type[Object], key: str, *, uid: str = "") -> None: ...

    async def until(self, kind: type[K], key: str, done: Callable[[K | None], bool]) -> K | None:
        """Wait until a watched object (None while it is absent) meets the condition."""


class WaitingPod:
    """A placed pod that ``permit`` plugins are holding."""

    def __init__(self, pod: PodInfo, node_name: str) -> None:
        self.pod, self.node_name = pod, node_name
        self._allowed: set[str] = set()
        self._rejection: str | None = None
        self._changed = anyio.Event()

    def allow(self, plugin: str) -> None:
        """End that plugin's wait. The pod goes on once no plugin waits."""
        self._allowed.add(plugin)
        self._changed.set()

    def reject(self, reason: str) -> None:
        """Release the pod's room and send it back to the queue."""
        self._rejection = reason
        self._changed.set()

    async def _verdict(self, deadlines: Iterable[tuple[float, str]]) -> str | None:
        """Why the pod is rejected, or None once every plugin has allowed it in time."""
        for deadline, plugin in sorted(deadlines):
            with anyio.CancelScope(deadline=deadline):
                while plugin not in self._allowed and self._rejection is None:
                    await self._changed.wait()
                    self._changed = anyio.Event()
            if plugin not in self._allowed and self._rejection is None:
                return f"rejected due to timeout while waiting at plugin {plugin}"
        return self._rejection


class Handle(Protocol):
    """Each plugin has one, as ``self.handle``."""

    @property
    def snapshot(self) -> SnapshotView:
        """The cluster's state. Read it only from ``pre_filter`` to ``reserve``, and never in a thread."""

    @property
    def features(self) -> Features:
        """The Kubernetes version and gates that are followed. They never change in a plugin's life."""

    @property
    def now_s(self) -> float:
        """The cluster's time, in seconds since 1970. Offline, it starts at the newest time in the input."""

    @property
    def cluster(self) -> ClusterAccess:
        """Raises RuntimeError where there is no cluster, as in a `ClusterSnapshot`."""

    @property
    def waiting_pods(self) -> Mapping[str, WaitingPod]:
        """The pods at ``permit``, by UID."""

    def wake(self) -> None:
        """Something outside the cluster has changed: forget this plugin's cached answers, and retry the pods
        that it has rejected or gated, including any that it is rejecting at this moment.

        Any task or thread may call it, at any time. It returns at once.
        """

    async def pause(self) -> None:
        """Let other tasks run between the steps of a long search. The snapshot does not change."""

    def plugins(self, offering: str, *, at: str | None = None) -> list[Any]:
        """The profile's plugins that have a method of this name, for extension points of a plugin's own.

        With `at`, only those that run at that extension point.
        """

    def trial(self, pod: PodInfo, node_name: str, state: CycleState) -> AbstractContextManager[Trial]:
        """A fork on which to try the profile's filters, as preemption does."""
