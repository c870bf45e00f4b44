"""Which pods belong to which budget or set, kept up to date so that no pass walks all pods."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from hostler.cluster.follow import Transition
from hostler.objects import Pod


class PodGroups:
    """`groups_of` gives the keys of a pod's groups. When its answers change, build a new index."""

    def __init__(self, groups_of: Callable[[Pod], Iterable[str]], pods: Iterable[Pod]) -> None:
        self._groups_of = groups_of
        self._members: dict[str, dict[str, Pod]] = defaultdict(dict)
        self.apply((None, pod) for pod in pods)

    def members(self, group: str) -> list[Pod]:
        return list(self._members[group].values())

    def apply(self, transitions: Iterable[Transition[Pod]]) -> set[str]:
        """Returns the groups that changed."""
        changed = set()
        for old, new in transitions:
            if old is not None:
                for group in self._groups_of(old):
                    del self._members[group][old.key]
                    changed.add(group)
            if new is not None:
                for group in self._groups_of(new):
                    self._members[group][new.key] = new
                    changed.add(group)
        return changed
