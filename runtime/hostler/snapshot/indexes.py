"""Summaries of a snapshot that are kept up to date as it changes, so that no cycle walks all pods."""

from typing import TYPE_CHECKING, ClassVar

from hostler.objects import Object
from hostler.snapshot.pod_info import PodInfo

if TYPE_CHECKING:
    from hostler.snapshot.view import SnapshotView


class Index:
    """Subclass this, and get the snapshot's one instance with ``snapshot.index(YourIndex)``.

    It is told of all that the snapshot holds when first asked for, then of every change. A revert arrives as
    the opposite changes, so an index needs no undo log. One that raises is dropped, and built anew when next
    asked for, so ask each time rather than keep it.
    """

    kinds: ClassVar[tuple[type[Object], ...]] = ()
    """The kinds that `object_changed` hears of."""

    def __init__(self, snapshot: "SnapshotView") -> None:
        self.snapshot = snapshot

    def pod_changed(self, pod: PodInfo, node_name: str, sign: int) -> None:
        """A pod came to a node (1) or left it (-1). The node itself may be absent.

        A new template or the start of termination is a leaving and a coming; a change of status is neither.
        """

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        """An object was added, replaced or removed."""
