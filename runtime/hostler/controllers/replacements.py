"""What workload controllers do for a pod that is evicted or loses its node: they make another."""

from contextlib import suppress

from msgspec.structs import replace

from hostler.cluster.errors import Conflict, NotFound
from hostler.cluster.follow import Transition
from hostler.controllers.loop import ControlLoop
from hostler.controllers.pinning import OWNER_KINDS, pinned_node, waiting_for
from hostler.manifests.templates import generated_name
from hostler.objects import Node, ObjectMeta, Pod, StatefulSet

_LOST_NODE_WAIT_S = 40.0


def replacement_for(pod: Pod, taken_name: str = "") -> Pod:
    """A pending copy. Its name follows from the pod's, or `taken_name`; a StatefulSet's keeps its own."""
    meta, owner = pod.metadata, pod.metadata.controller
    assert owner is not None
    name, prefix = meta.name, meta.generate_name or f"{owner.name}-"
    if owner.kind != "StatefulSet":
        name = generated_name(prefix, taken_name or name)
    fresh = ObjectMeta(
        name,
        prefix,
        meta.namespace,
        labels=meta.labels,
        annotations=meta.annotations,
        owner_references=meta.owner_references,
    )
    return Pod(fresh, replace(pod.spec, node_name=""))


class Replacements:
    """Replaces each unfinished pod that has a controller when it is deleted, even if the owner is unknown.

    With `collect`, it also deletes the pods of a node that has been gone for 40 s, as Kubernetes does.
    """

    def __init__(self, loop: ControlLoop, *, collect: bool) -> None:
        self._cluster, self._collect = loop.cluster, collect
        self._lost: dict[str, Pod] = {}
        self._pods = loop.follow(Pod, self._observe_pods)
        self._nodes = loop.follow(Node, self._observe_nodes)
        self._owners = {kind: loop.follow(kind) for kind in OWNER_KINDS.values()}
        self._lost_nodes, self._lost_pods = loop.agenda(self._clear_node), loop.agenda(self._replace)

    def _observe_pods(self, transitions: list[Transition[Pod]]) -> None:
        for old, new in transitions:
            if old is None or (new is not None and not new.metadata.deletion_timestamp):
                continue
            owner = old.metadata.controller
            if owner is None or owner.kind == "Node" or old.finished:
                continue
            # A pod that keeps its name must be gone first. Others are replaced as they begin to terminate.
            keeps_name = owner.kind == "StatefulSet"
            if (keeps_name and new is None) or not (keeps_name or old.metadata.deletion_timestamp):
                self._lost[old.key] = old
                self._lost_pods.mark(old.key)

    def _observe_nodes(self, transitions: list[Transition[Node]]) -> None:
        for old, new in transitions:
            if self._collect and old is not None and new is None:
                self._lost_nodes.mark_after(old.name, _LOST_NODE_WAIT_S)

    async def _clear_node(self, name: str) -> None:
        if name not in self._nodes:
            for pod in [pod for pod in self._pods.values() if pod.spec.node_name == name]:
                with suppress(NotFound, Conflict):
                    await self._cluster.delete(Pod, pod.key, uid=pod.metadata.uid, grace_period_s=0)

    async def _replace(self, key: str) -> None:
        if (lost := self._lost.get(key)) and self._is_wanted(lost):
            new = replacement_for(lost)
            while new.key in self._pods and new.key != key:
                new = replacement_for(lost, new.name)
            node_name = pinned_node(lost, self._owners.__getitem__)
            await self._cluster.create(waiting_for(node_name, new) if node_name else new)
        self._lost.pop(key, None)

    def _is_wanted(self, pod: Pod) -> bool:
        owner = pod.metadata.controller
        assert owner is not None
        if owner.kind == "StatefulSet":
            return pod.key not in self._pods and pod.sibling_key(owner.name) not in self._owners[StatefulSet]
        return owner.kind != "DaemonSet" or not pod.spec.node_name or pod.spec.node_name in self._nodes
