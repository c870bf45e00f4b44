"""The snapshot's store: every change that needs no filter."""

from collections.abc import Iterable

from msgspec.structs import replace

from hostler.objects import Allocation, ClaimConsumer, Node, Object, Pod, ResourceClaim, ResourceClaimStatus
from hostler.objects.features import DEFAULT_FEATURES, Features
from hostler.objects.gang_membership import is_succeeded_member
from hostler.snapshot.errors import PodNotFound
from hostler.snapshot.ledger import Ledger
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo, as_pod_info


class SnapshotStore(Ledger):
    """Nodes, the pods on them and the objects around them. An operation that fails changes nothing."""

    def __init__(self, objects: Iterable[Object] = ()) -> None:
        """Start with these objects, as `put` takes them."""
        super().__init__()
        self._features = DEFAULT_FEATURES
        for obj in objects:
            self.put(obj)

    @property
    def features(self) -> Features:
        return self._features

    def follow(self, features: Features) -> None:
        """Count pods, present and to come, as that version of Kubernetes does. Call it with no fork open."""
        if features is not self._features:
            self._features = features
            for placement in [*self.placements, *self.nominations]:
                if placement.pod.under(features) is not placement.pod:
                    self.place(placement)

    def put(self, obj: Object) -> None:
        """Add or replace any object. A pod takes room only if it has a node and has not finished."""
        if isinstance(obj, Node):
            self._set_node(obj.name, obj)
        elif not isinstance(obj, Pod):
            address = type(obj), obj.key
            self._set_object(address, obj, self._holders.get(address, ()))
        elif obj.spec.node_name and not obj.finished:
            self.place(Placement(PodInfo(obj), obj.spec.node_name))
        else:
            self.delete(obj)
            if is_succeeded_member(obj):
                self._set_succeeded(obj.metadata.uid or obj.key, obj)

    def delete(self, obj: Object) -> None:
        """Remove any object, if it is there. A node's pods stay, so a node that returns is still full."""
        if isinstance(obj, Node):
            self._set_node(obj.name, None)
        elif isinstance(obj, Pod):
            self.release(uid := obj.metadata.uid or obj.key)
            self._set_succeeded(uid, None)
        else:
            address = type(obj), obj.key
            self._set_object(address, None, self._holders.get(address, ()))

    def place(self, placement: Placement) -> None:
        """Record where a pod is and what it holds, in place of its earlier record."""
        if (pod := placement.pod.under(self._features)) is not placement.pod:
            placement = replace(placement, pod=pod)
        self._replace(pod.uid, placement)

    def release(self, uid: str) -> None:
        """Drop a pod's record, if it has one, and so free all that it held."""
        self._replace(uid, None)

    def _replace(self, uid: str, new: Placement | None) -> Placement | None:
        old = self._set_placement(uid, new)
        if old is not None and old.held:
            for obj in old.held:
                self._hold(uid, type(obj), obj.key, None)
        if new is not None and new.held:
            for obj in new.held:
                self._hold(uid, type(obj), obj.key, obj)
        return old

    def _hold(self, holder: str, kind: type[Object], key: str, version: Object | None) -> None:
        """Show this version of an object in place of the cluster's. None ends the holder's hold."""
        others = tuple(each for each in self._holders.get((kind, key), ()) if each[0] != holder)
        holders = others if version is None else (*others, (holder, version))
        self._set_object((kind, key), self._observed.get((kind, key)), holders)

    def set_cluster_state(
        self, nodes: Iterable[Node], scheduled_pods: Iterable[Pod | PodInfo], others: Iterable[Object] = ()
    ) -> None:
        """Drop all forks and replace the contents. Pods without a node, and finished ones, are left out."""
        pods, objects = [as_pod_info(pod) for pod in scheduled_pods], [*nodes, *others]
        while self.fork_depth:
            self.commit()
        for uid in [*self._placed, *self._nominated]:
            self.release(uid)
        for obj in [
            *self._observed.values(),
            *self._succeeded.values(),
            *(view.node for view in self._table.views[::-1] if view.node),
        ]:
            self.delete(obj)
        for obj in objects:
            self.put(obj)
        for pod in pods:
            if pod.spec.node_name and not pod.pod.finished:
                self._add(pod, pod.spec.node_name)
            elif is_succeeded_member(pod.pod):
                self.put(pod.pod)

    def add_node_info(self, info: NodeView) -> None:
        """Add a node with its slices, pods and their claims. Raises ValueError if any is there already."""
        if info.node is None:
            raise ValueError("there is no node")
        if self.row(info.name) is not None:
            raise ValueError(f"node {info.name!r} is in the snapshot already")
        with self.forked() as fork:
            for obj in info.node, *info.slices:
                self.put(obj)
            for pod in info.pods:
                self.force_add_pod(pod, info.name)
            fork.commit()

    def remove_node_info(self, name: str) -> None:
        """Remove a node with its slices, its pods and the claims that they own. Raises `NodeNotFound`."""
        view = self.node(name)
        for pod in list(view.pods):
            self._remove(pod, drop_owned_claims=True)
        for piece in view.slices:
            self.delete(piece)
        self._set_node(name, None)

    def force_add_pod(self, pod: Pod | PodInfo, node_name: str) -> None:
        """Add a pod, fit or not, and reserve those of its claims that are allocated.

        Raises `NodeNotFound`, or ValueError if the pod is on a node already.
        """
        info = as_pod_info(pod)
        self.node(node_name)
        self._refuse_if_placed(info)
        self._add(info, node_name)

    def force_remove_pod(self, namespace: str, name: str, node_name: str) -> None:
        """Remove a pod for good, with the claims that it owns. Raises `NodeNotFound` or `PodNotFound`."""
        self._remove(self._find(namespace, name, node_name), drop_owned_claims=True)

    def unschedule_pod(self, namespace: str, name: str, node_name: str) -> None:
        """Take a pod off its node and release its claims, so that it can be scheduled elsewhere.

        A pod whose ``spec.nodeName`` is set fits only that node, so clear it before scheduling the pod again.
        A claim that other pods use stays allocated. Raises `NodeNotFound` or `PodNotFound`.
        """
        self._remove(self._find(namespace, name, node_name), drop_owned_claims=False)

    def _refuse_if_placed(self, pod: PodInfo) -> None:
        if placement := self._placed.get(pod.uid):
            raise ValueError(f"pod {pod.key} is already on node {placement.node_name!r}")

    def _add_missing_claims(self, pod: PodInfo) -> None:
        for claim in pod.claims:
            if self.get(ResourceClaim, claim.key) is None:
                self.put(claim)

    def _add(self, pod: PodInfo, node_name: str, held: tuple[Object, ...] = ()) -> None:
        self._add_missing_claims(pod)
        self.place(Placement(PodInfo(pod.pod) if pod.claims else pod, node_name, held=held))
        for claim in self.claims_of(pod) if pod.spec.resource_claims else ():
            users = claim.status.reserved_for
            allocation = claim.status.allocation or self._brought_allocation(pod, claim.key, node_name)
            if allocation and all(user.uid != pod.uid for user in users):
                users += (ClaimConsumer("pods", pod.name, pod.uid),)
                self.put(
                    replace(claim, status=replace(claim.status, allocation=allocation, reserved_for=users))
                )

    def _brought_allocation(self, pod: PodInfo, claim_key: str, node_name: str) -> Allocation | None:
        """For a pod that is being put back: what its own copy of a claim had, if this node can use it."""
        allocation = next((claim.status.allocation for claim in pod.claims if claim.key == claim_key), None)
        selector = allocation.node_selector if allocation else None
        is_usable = not selector or selector.matches(node_name, self._views[node_name].labels)
        return allocation if is_usable else None

    def _find(self, namespace: str, name: str, node_name: str) -> PodInfo:
        key = f"{namespace}/{name}"
        for pod in self.node(node_name).pods:
            if pod.key == key:
                return pod
        raise PodNotFound(f"pod {key} is not on node {node_name!r}")

    def _remove(self, pod: PodInfo, *, drop_owned_claims: bool) -> None:
        self.release(pod.uid)
        if self._objects[ResourceClaim] and (
            made := self.get(ResourceClaim, pod.pod.sibling_key(pod.pod.extended_claim_name()))
        ):
            self.delete(made)  # what it asks for depends on the node
        for claim in self.claims_of(pod):
            owner = claim.metadata.controller
            others = tuple(user for user in claim.status.reserved_for if user.uid != pod.uid)
            if drop_owned_claims and owner and (owner.kind, owner.name) == ("Pod", pod.name):
                self.delete(claim)
            else:
                status = replace(claim.status, reserved_for=others) if others else ResourceClaimStatus()
                self.put(replace(claim, status=status))
