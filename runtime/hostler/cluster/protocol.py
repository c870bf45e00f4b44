"""What the scheduler needs from a cluster. The cluster is the only durable state."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, Literal, Protocol, TypeVar

import msgspec

from hostler.objects import Condition, Document, Object, Pod

K = TypeVar("K", bound=Object)

UNREADABLE = "hostler/unreadable"
"""The annotation in which a cluster's client lists the fields that it had to cut out of an object."""


class Listing(msgspec.Struct, Generic[K], frozen=True):
    items: list[K]
    resource_version: str


class WatchEvent(msgspec.Struct, Generic[K], frozen=True, gc=False):
    """An object's new state, or its last one if it was deleted."""

    object: K
    deleted: bool = False


class Notice(msgspec.Struct, frozen=True):
    """A Kubernetes Event about a pod, as ``kubectl describe`` shows it."""

    pod: Pod
    type: Literal["Normal", "Warning"]
    reason: str
    action: str
    note: str
    reporter: str
    related: Pod | None = None


class Cluster(Protocol):
    """Objects are named by kind and key (``namespace/name``, or a name). Failures are `ClusterError`s.

    Every call but `watch` ends within a bounded time. A call that need not wait may return without yielding.
    """

    async def list(self, kind: type[K]) -> Listing[K]:
        """Every object of the kind, in all namespaces."""

    async def watch(
        self, kind: type[K], since: str, deliver: Callable[[Sequence[WatchEvent[K]]], Awaitable[None]]
    ) -> None:
        """Deliver every change after resource version `since`, in order and in batches.

        It outlasts broken connections, and ends only by cancellation or an error, such as `Expired`.
        """

    async def get(self, kind: type[K], key: str) -> K:
        """The object as it is now, never from a cache."""

    async def create(self, obj: Object | Document) -> Object:
        """Add an object, with the API server's defaults. A document keeps the fields that we do not model."""

    async def patch(self, kind: type[K], key: str, changes: Document, *, status: bool = False) -> K:
        """Apply a JSON merge patch to the object, or to its status.

        A ``metadata.uid`` or ``metadata.resourceVersion`` in it is a precondition, and raises `Conflict`.
        """

    async def delete(
        self, kind: type[Object], key: str, *, uid: str = "", grace_period_s: int | None = None
    ) -> None:
        """Delete the object, if it has this UID. A bound pod may stay for a while, terminating."""

    async def bind(self, pod: Pod, node_name: str) -> None:
        """Put the pod with this name and UID on the node."""

    async def set_pod_condition(
        self, pod: Pod, condition: Condition, *, nominated_node_name: str | None = None
    ) -> None:
        """Set one condition of the pod with this name and UID. None leaves its nomination; "" clears it.

        ``PodScheduled=False`` never lands on a pod that has a node: it raises `Conflict`.
        """

    def notify(self, notice: Notice) -> None:
        """Record an event in the background. It never waits or fails, and drops events under overload."""
