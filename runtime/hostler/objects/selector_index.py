"""Finding the selectors that match some labels."""

from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

from hostler.objects.selectors import Selector

H = TypeVar("H", bound=Hashable)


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
