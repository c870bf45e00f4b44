"""The extender's four verbs as extension points."""

import math
from collections.abc import Collection, Mapping
from typing import Annotated
from urllib.parse import urlsplit

import anyio
import msgspec
import numpy as np
import structlog

from hostler import (
    MAX_SCORE,
    CycleState,
    Handle,
    Ints,
    Mask,
    Nodes,
    OutcomeUnknown,
    Plugin,
    PodInfo,
    PodTemplate,
    Rejections,
    Status,
)
from hostler.objects import Document
from hostler_plugins.extender.answers import BindAnswer, FilterAnswer, PreemptAnswer, Priority, Victims, read
from hostler_plugins.extender.endpoint import Endpoint, ExtenderError, NoAnswer, NotSent, Tls

Candidates = dict[str, tuple[list[PodInfo], int]]
"""By node name: the pods to evict, and how many of them break a disruption budget."""

MAX_PRIORITY = 10
MAX_REASONS = 30
"""Each wording costs a mask over the nodes, and an extender may word each node's differently."""
RESTS = 9
"""After a missed deadline, its preempt verb counts as failing for this many deadlines."""
REJECTED = "node(s) were rejected by an extender"

_log = structlog.get_logger()


class ExtenderArgs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    url_prefix: str
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    node_cache_capable: bool = False
    """Send the names of nodes, not the objects."""
    managed_resources: tuple[str, ...] = ()
    """If there are any, only pods that ask for one of them are sent."""
    ignorable: bool = False
    """Go on without its filter and its say in preemption when it fails."""
    timeout_s: Annotated[float, msgspec.Meta(gt=0)] = 5.0
    tls: Tls = Tls()

    def __post_init__(self) -> None:
        url = urlsplit(self.url_prefix)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("url_prefix must be an http:// or https:// address")


class HTTPExtender(Plugin):
    """Asks a web service, by kube-scheduler's extender protocol."""

    args: ExtenderArgs

    def __init__(self, args: ExtenderArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self.timeout_s, self._preempt_again_at = args.timeout_s, -math.inf
        self._endpoint = Endpoint(args.url_prefix, args.tls, args.timeout_s)
        if args.preempt_verb:  # preemption tries more nodes when any plugin has this method
            self.narrow_victims = self._narrow_victims

    @classmethod
    def idle_at(cls, args: ExtenderArgs) -> Collection[str]:
        verbs = {"filter": args.filter_verb, "score": args.prioritize_verb, "bind": args.bind_verb}
        return [point for point, verb in verbs.items() if not verb]

    @classmethod
    def optional_at(cls, args: ExtenderArgs) -> Collection[str]:
        return ("filter", "score") if args.ignorable else ("score",)

    def applies(self, pod: PodTemplate) -> bool:
        asked = (container.resources for container in pod.spec.containers + pod.spec.init_containers)
        managed = self.args.managed_resources
        return not managed or any(name in r.requests or name in r.limits for r in asked for name in managed)

    async def filter_nodes(self, pod: PodInfo, nodes: Nodes, state: CycleState) -> Rejections:
        if state.on_trial:  # the extender would judge the node by the pods that it really has
            return {}
        answer = await self._endpoint.post(self.args.filter_verb, self._question(pod, nodes))
        return self._rejections(read(FilterAnswer, answer), [node.name for node in nodes])

    def _rejections(self, answer: FilterAnswer, names: list[str]) -> Rejections:
        if answer.error:
            raise ExtenderError(answer.error)
        passed = {item.metadata.name for item in answer.nodes.items}
        if self.args.node_cache_capable and answer.node_names is not None:
            passed = set(answer.node_names)
        if strangers := passed.difference(names):
            raise ExtenderError(f"it passed the node {min(strangers)!r}, which it was not asked about")
        rejections: dict[Status, Mask] = {}
        for position, name in enumerate(names):
            if name in passed:
                continue
            hopeless = name in answer.failed_and_unresolvable_nodes or name not in answer.failed_nodes
            reasons = answer.failed_and_unresolvable_nodes if hopeless else answer.failed_nodes
            status = (Status.unresolvable if hopeless else Status.unschedulable)(
                reasons.get(name) or REJECTED
            )
            if status not in rejections and len(rejections) >= MAX_REASONS:
                status = Status(status.code, (REJECTED,))
            rejections.setdefault(status, np.zeros(len(names), bool))[position] = True
        return rejections

    async def score_nodes(self, pod: PodInfo, nodes: Nodes) -> Ints:
        """Priorities run from 0 to 10. If one is higher, all are scaled down, which keeps their order."""
        answer = await self._endpoint.post(self.args.prioritize_verb, self._question(pod, nodes))
        priorities = {each.host: max(each.score, 0) for each in read(list[Priority], answer)}
        top = max([MAX_PRIORITY, *priorities.values()])
        return np.array([priorities.get(node.name, 0) * MAX_SCORE // top for node in nodes], np.int64)

    async def _narrow_victims(self, pod: PodInfo, candidates: Candidates) -> Candidates:
        """Preemption asks this before it picks a node. The extender may drop nodes and change victims."""
        if not (candidates and self.applies(pod.template)):
            return candidates
        by_uid = self.args.node_cache_capable
        offer = {
            name: {"Pods": [{"UID": v.uid} if by_uid else v.pod for v in victims], "NumPDBViolations": count}
            for name, (victims, count) in candidates.items()
        }
        question = {
            "Pod": pod.pod,
            "NodeNameToVictims": None if by_uid else offer,
            "NodeNameToMetaVictims": offer if by_uid else None,
        }
        try:
            answer = read(PreemptAnswer, await self._ask_to_preempt(question))
            return {
                name: (self._pods(name, victims, candidates), victims.num_pdb_violations)
                for name, victims in answer.node_name_to_meta_victims.items()
                if victims.pods or not self.args.ignorable
            }
        except ExtenderError as error:
            if not self.args.ignorable:
                raise
            _log.warning("going on without an extender", url=self.args.url_prefix, error=str(error))
            return candidates

    async def _ask_to_preempt(self, question: Mapping[str, object]) -> object:
        """It is no extension point, so the scheduler cannot keep it from holding up pod after pod."""
        if anyio.current_time() < self._preempt_again_at:
            raise ExtenderError(f"{self.args.preempt_verb}: not asked, as an earlier request had no answer")
        try:
            return await self._endpoint.post(self.args.preempt_verb, question)
        except NoAnswer:
            self._preempt_again_at = anyio.current_time() + RESTS * self.args.timeout_s
            raise

    def _pods(self, node_name: str, victims: Victims, candidates: Candidates) -> list[PodInfo]:
        if node_name not in candidates:
            raise ExtenderError(f"it chose victims on the node {node_name!r}, which it was not asked about")
        present = {other.uid: other for other in self.handle.snapshot.node(node_name).pods}
        uids = dict.fromkeys(victim.uid for victim in victims.pods)
        if not uids or uids.keys() - present.keys():
            raise ExtenderError(f"its victims are not pods on the node {node_name!r}")
        return [present[uid] for uid in uids]

    async def bind(self, pod: PodInfo, node_name: str) -> Status:
        if self.handle.cluster.simulated:  # the extender would bind the pod of that name in its real cluster
            return Status.SKIP
        binding = {
            "PodName": pod.pod.name,
            "PodNamespace": pod.namespace,
            "PodUID": pod.uid,
            "Node": node_name,
        }
        try:
            reply = await self._endpoint.post(self.args.bind_verb, binding, self.handle.cluster.may_write)
            answer = read(BindAnswer, reply)
        except NotSent:
            raise
        except ExtenderError as error:
            raise OutcomeUnknown(str(error)) from None
        return Status.error(answer.error) if answer.error else Status.OK

    async def close(self) -> None:
        await self._endpoint.close()

    def _question(self, pod: PodInfo, nodes: Nodes) -> Document:
        if self.args.node_cache_capable:
            return {"Pod": pod.pod, "Nodes": None, "NodeNames": [node.name for node in nodes]}
        listed = {"metadata": {}, "items": [node.node for node in nodes]}
        return {"Pod": pod.pod, "Nodes": listed, "NodeNames": None}
