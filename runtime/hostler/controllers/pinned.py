"""Pods that come with a ``nodeName``. They skip the scheduler, so only their kubelet checks that they fit."""

from collections.abc import Iterator

from msgspec.structs import replace

from hostler.objects import Node, Pod, Toleration
from hostler.objects.requests import amounts_of, pod_requests
from hostler.workloads.pods import tied_to


def misfits(node: Node, running: list[Pod], pinned: list[Pod]) -> Iterator[tuple[str, str]]:
    """The key of each pinned pod that the kubelet turns away as it admits them in turn, and why."""
    if _plainly_fit(node, running + pinned):
        return
    free, ports = amounts_of(node.status.allocatable), set[tuple[str, int]]()
    for pods in running, pinned:
        for pod in pods:
            requests = pod_requests(pod.spec)
            requests["pods"] = 1
            own_ports = [
                (p.protocol, p.host_port)
                for c in pod.spec.containers
                for p in c.ports
                if p.host_port and not p.host_ip
            ]
            if pods is pinned and (fault := _fault(pod, node, requests, free, ports.isdisjoint(own_ports))):
                yield pod.key, f"the kubelet of node {node.name} refuses it: {fault}"
                continue
            for name, amount in requests.items():
                free[name] = free.get(name, 0) - amount
            ports.update(own_ports)


def _plainly_fit(node: Node, pods: list[Pod]) -> bool:
    """A quick yes for pods that ask for nothing but their containers' requests, as most typed ones do."""
    total_nano = {"pods": len(pods) * 10**9}
    for pod in pods:
        spec = pod.spec
        if (
            spec.init_containers
            or spec.overhead
            or spec.resources.requests
            or spec.node_selector
            or spec.affinity.node_affinity.required
        ):
            return False
        for container in spec.containers:
            if container.ports and any(port.host_port for port in container.ports):
                return False
            for name, amount in container.resources.requests.items():
                total_nano[name] = total_nano.get(name, 0) + amount.nano
    offered = node.status.allocatable
    return all(name in offered and nano <= offered[name].nano for name, nano in total_nano.items())


def _fault(pod: Pod, node: Node, requests: dict[str, int], free: dict[str, int], has_ports: bool) -> str:
    for name, amount in requests.items():
        if amount and amount > free.get(name, 0):
            return f"OutOf{name}"
    if not has_ports:
        return "its host port is taken"
    return "" if pod.spec.accepts_node(node.name, node.metadata.labels) else "it selects other nodes"


def awaiting_its_node(pod: Pod) -> Pod:
    """A pod that has a ``nodeName``, as a pending one that fits only that node and evicts nothing.

    A real kubelet turns such a pod away, and its controller makes another, until there is room.
    """
    spec, affinity = pod.spec, tied_to(pod.spec.affinity, pod.spec.node_name)
    tolerations = tuple(dict.fromkeys((*spec.tolerations, Toleration("", "Exists", effect="NoSchedule"))))
    spec = replace(spec, node_name="", affinity=affinity, tolerations=tolerations, preemption_policy="Never")
    return replace(pod, spec=spec)
