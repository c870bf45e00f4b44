"""Summaries of a snapshot that are kept up to date as it changes, so that no cycle walks all pods."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from hostler.objects import Object, Selector
from hostler.snapshot.pod_info import PodInfo

if TYPE_CHECKING:
    from hostler.snapshot.view import SnapshotView

H = TypeVar("H", bound=Hashable)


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


class SelectorIndex(Generic[H]):
    """Items filed under their selectors, to find the few that match given labels without trying all."""

    def __init__(self) -> None:
        self._filed: dict[tuple[str, str] | None, dict[H, Selector]] = {}
        self._places: dict[H, list[tuple[str, str] | None]] = {}

    def add(self, item: H, selector: Selector) -> None:
        # Labels that match must hold one value of each In requirement, so any of those will do.
        choices: list[list[tuple[str, str] | None]] = [
            [(requirement.key, value) for value in set(requirement.values)]
            for requirement in selector.requirements
            if requirement.operator == "In"
        ]
        anywhere: list[tuple[str, str] | None] = [None]
        places = min(choices, key=self._crowd, default=anywhere)
        self._places[item] = places
        for place in places:
            self._filed.setdefault(place, {})[item] = selector

    def _crowd(self, places: list[tuple[str, str] | None]) -> int:
        return sum(len(self._filed.get(place, ())) for place in places)

    def remove(self, item: H) -> None:
        for place in self._places.pop(item):
            del self._filed[place][item]
            if not self._filed[place]:
                del self._filed[place]

    def matching(self, labels: Mapping[str, str]) -> list[H]:
        return [
            item
            for place in (None, *labels.items())
            if (filed := self._filed.get(place))
            for item, selector in filed.items()
            if selector.matches(labels)
        ]
