"""Whom a pod may evict: those of lower priority, unless other plugins have a say."""

import math
from collections.abc import Iterator
from typing import Any

from hostler import Handle, NodeView, PodInfo
from hostler_plugins.preemption.lower_bounds import Priorities


class Policy:
    """The plugins that offer ``may_evict`` and govern this pod. All of them must agree to a victim.

    Every answer is about the snapshot as it stands.
    """

    def __init__(self, handle: Handle, pod: PodInfo) -> None:
        self._snapshot, self._pod = handle.snapshot, pod
        self._plugins = [
            each for each in handle.plugins("may_evict") if not hasattr(each, "governs") or each.governs(pod)
        ]
        self.is_by_priority = not self._plugins

    def levels(self) -> list[int]:
        """The priorities that victims might have, the lowest first."""
        if not all(each.could_evict(self._pod) for each in self._offering("could_evict")):
            return []
        return self._snapshot.index(Priorities).below(self._pod.priority if self.is_by_priority else math.inf)

    def may_evict(self, victim: PodInfo) -> bool:
        if self.is_by_priority:
            return victim.template.priority < self._pod.template.priority
        return all(each.may_evict(self._pod, victim) for each in self._plugins)

    def rank(self, victim: PodInfo) -> tuple[Any, ...]:
        """The lowest goes first."""
        if self.is_by_priority:
            return ()
        return tuple([each.eviction_rank(self._pod, victim) for each in self._offering("eviction_rank")])

    def quota_victims(self, node: NodeView) -> Iterator[PodInfo]:
        """Remove each before asking for the next."""
        for each in self._offering("quota_victims"):
            yield from each.quota_victims(self._pod, node)

    def _offering(self, method: str) -> list[Any]:
        return [each for each in self._plugins if hasattr(each, method)]
