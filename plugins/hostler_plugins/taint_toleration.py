"""Keeps pods off nodes whose taints they do not tolerate, and scores PreferNoSchedule taints down."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hostler import (
    MAX_SCORE,
    Change,
    Depends,
    Event,
    Ints,
    Nodes,
    Plugin,
    PodInfo,
    PodTemplate,
    Rejections,
    Status,
)
from hostler.objects import Taint, Toleration

UNTOLERATED = Status.unresolvable("node(s) had untolerated taint(s)")


class TaintToleration(Plugin):
    depends = Depends(pods=False)
    wakes_on = (Event.NODE_TAINTS,)

    def signature(self, pod: PodTemplate) -> object:
        return pod.spec.tolerations

    def filter_nodes(self, pod: PodInfo, nodes: Nodes) -> Rejections:
        tolerations, taints = pod.spec.tolerations, nodes.taints()
        if self.handle.features.has("AnonymousTaintMessage"):
            return {UNTOLERATED: taints.map(lambda some: _blocks(some, tolerations), bool)}
        reasons = {"": 0}
        numbers = taints.map(
            lambda some: reasons.setdefault(_first(some, tolerations), len(reasons)), np.int64
        )
        return {
            Status.unresolvable(reason): numbers == number for reason, number in reasons.items() if reason
        }

    def most_members(self, pods: Sequence[PodTemplate], nodes: Nodes) -> Ints:
        kinds = Counter(pod.spec.tolerations for pod in pods).items()
        return nodes.taints().map(
            lambda some: sum(n for kind, n in kinds if not _blocks(some, kind)), np.int64
        )

    def score_nodes(self, pod: PodInfo, nodes: Nodes) -> Ints | int:
        """How many PreferNoSchedule taints the pod does not tolerate."""

        def count(taints: tuple[Taint, ...] | None) -> int:
            soft = (taint for taint in taints or () if taint.effect == "PreferNoSchedule")
            return sum(not taint.tolerated_by(pod.spec.tolerations) for taint in soft)

        counts = nodes.taints().map(count, np.int64)
        return counts if counts.any() else 0

    def normalize_score(self, pod: PodInfo, scores: Ints) -> Ints:
        return MAX_SCORE - scores * MAX_SCORE // max(1, int(scores.max()))

    def could_help(self, pod: PodTemplate, change: Change) -> bool:
        return change.node is not None and not _blocks(change.node.spec.taints, pod.spec.tolerations)


def _first(taints: tuple[Taint, ...] | None, tolerations: tuple[Toleration, ...]) -> str:
    """The reason that names the first taint in the pod's way, or an empty string."""
    taint = next((taint for taint in taints or () if taint.blocks(tolerations)), None)
    return f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}" if taint else ""


def _blocks(taints: tuple[Taint, ...] | None, tolerations: tuple[Toleration, ...]) -> bool:
    return any(taint.blocks(tolerations) for taint in taints or ())
