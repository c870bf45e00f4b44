"""A pod that fits alone still goes only where, and if, its group does."""

from collections.abc import Iterable

from msgspec.structs import replace

from hostler.engine.engine import Engines
from hostler.objects import Pod
from hostler.planning.explain.report import Explanation, Preemption
from hostler.scheduling.offline import OfflineLoop
from hostler.scheduling.outcomes import Decision
from hostler.scheduling.rules import GroupKey, QueueRules
from hostler.snapshot.pod_info import PodInfo


class Groups:
    """`pods` has the other members among it. It is read once, and only if a pod has a group."""

    def __init__(self, engines: Engines, pods: Iterable[Pod]) -> None:
        self._engines, self._rules, self._pods = engines, QueueRules(engines), pods
        self._members: dict[GroupKey, list[PodInfo]] | None = None
        self._decisions: dict[str, Decision] = {}
        self._victims: dict[str, list[str]] = {}  # for each member, those of its whole group

    async def amend(self, found: Explanation, pod: PodInfo) -> Explanation:
        """The explanation of a pending pod, with the outcome that its group would have."""
        key = self.key(pod)
        if key and pod.uid not in self._decisions:
            await self._place(self._waiting().get(key) or [pod])
        decision = self._decisions.get(pod.uid)
        if decision is None:
            return found
        if decision.node_name:
            return replace(found, node=decision.node_name)
        node, victims = decision.nominated_node_name, self._victims[pod.uid]
        message = " ".join(dict.fromkeys(filter(None, [found.message, decision.message])))
        preemption = Preemption(node, victims) if node else None
        return replace(found, node=None, message=message, preemption=preemption)

    def key(self, pod: PodInfo) -> GroupKey | None:
        verdict = self._rules.admit(pod)
        return None if isinstance(verdict, Decision) else verdict[1]

    def _waiting(self) -> dict[GroupKey, list[PodInfo]]:
        if self._members is None:
            self._members = {}
            for pod in self._pods:
                is_waiting = not (pod.spec.node_name or pod.finished or pod.metadata.deletion_timestamp)
                if is_waiting and (key := self.key(info := PodInfo(pod))):
                    self._members.setdefault(key, []).append(info)
        return self._members

    async def _place(self, members: list[PodInfo]) -> None:
        decisions: list[Decision] = []
        loop = OfflineLoop(self._engines, decisions.extend, raises=False)
        loop.add(members)
        with self._engines.first.store.forked():
            await loop.take_turn()
        self._decisions |= {each.pod.metadata.uid or each.pod.key: each for each in decisions}
        victims = list(dict.fromkeys(victim.key for each in decisions for victim in each.victims))
        self._victims |= dict.fromkeys((member.uid for member in members), victims)
