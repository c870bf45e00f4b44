"""What a node has too little of: resources, places for pods, and host ports."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from hostler.objects import Container, Quantity, Resources, amounts_of, format_amount
from hostler.planning.explain.case import Adviser, Case, Details, RemedyStep
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.pod_info import HostPort, PodInfo
from hostler.wording import some

_SHORT_OF = "Insufficient "
_MEBIBYTE = 1 << 20


class ResourceAdviser(Adviser):
    def describe(self, case: Case, reason: str, nodes: Sequence[NodeView]) -> Details:
        if not reason.startswith(_SHORT_OF):
            limits = sorted({node.allocatable.get("pods", 0) for node in nodes})
            return [(f"the node has all the pods that it allows ({some([str(n) for n in limits])})", nodes)]
        resource, nominated = reason.removeprefix(_SHORT_OF), case.nominated()
        needs = f"needs {amount_text(resource, case.pod.requests.get(resource, 0))}"
        having = [node for node in nodes if node.allocatable.get(resource)]
        details = [(f"{needs}, and the node has none", [n for n in nodes if not n.allocatable.get(resource)])]
        if having:
            best = max(having, key=lambda node: _free(node, resource, nominated))
            free, whole = max(0, _free(best, resource, nominated)), best.allocatable[resource]
            detail = f"{needs}, most free is {format_amount(resource, free)}"
            detail += f" of {format_amount(resource, whole)} on {best.name}"
            if holders := nominated.get(best.name):
                detail += f", which holds room for {some([pod.key for pod in holders])}"
            details.append((detail, having))
        return details

    def changes(self, case: Case, reason: str, node: NodeView) -> Iterator[RemedyStep]:
        resource = reason.removeprefix(_SHORT_OF) if reason.startswith(_SHORT_OF) else "pods"
        yield from self._asking_less(case, resource, node)
        yield from case.moving(_fewest_to_move(case, resource, node), resource)

    def _asking_less(self, case: Case, resource: str, node: NodeView) -> Iterator[RemedyStep]:
        spec = case.pod.spec
        asked, overhead = case.pod.requests.get(resource, 0), amounts_of(spec.overhead).get(resource, 0)
        room = _free(node, resource, case.nominated()) - overhead
        if resource != "cpu" and room > _MEBIBYTE:
            room -= room % _MEBIBYTE
        asked -= overhead
        if not 0 < room < asked:
            return

        def shrunk(resources: Resources) -> Resources:
            if resource not in resources.requests:
                return resources
            amount = _quantity(resource, amounts_of(resources.requests)[resource] * room // asked)
            return replace(resources, requests=resources.requests | {resource: amount})

        in_all = " in all" if len(spec.containers + spec.init_containers) > 1 else ""
        yield case.edit(
            f"lower the {resource} request from {_text(resource, asked)} to {_text(resource, room)}{in_all}",
            1 + 3 * (1 - room / asked),
            kind=f"lower {resource}",
            containers=tuple(replace(c, resources=shrunk(c.resources)) for c in spec.containers),
            init_containers=tuple(replace(c, resources=shrunk(c.resources)) for c in spec.init_containers),
            resources=shrunk(spec.resources),
        )


class PortAdviser(Adviser):
    def describe(self, case: Case, reason: str, nodes: Sequence[NodeView]) -> Details:
        for port in dict.fromkeys(case.pod.template.host_ports):
            users = {node: found for node in nodes if (found := _users(node, port))}
            names = [pod.key for pods in users.values() for pod in pods]
            yield f"host port {port[2]}/{port[1]} is taken by {some(names)}", list(users)

    def changes(self, case: Case, reason: str, node: NodeView) -> Iterator[RemedyStep]:
        spec = case.pod.spec
        port = next((port for port in case.pod.template.host_ports if _users(node, port)), None)
        if port is None:
            return

        def without(containers: tuple[Container, ...]) -> tuple[Container, ...]:
            return tuple(
                replace(c, ports=tuple(p for p in c.ports if p.host_port != port[2])) for c in containers
            )

        text = f"stop using hostNetwork, which takes port {port[2]}" if spec.host_network else ""
        yield case.edit(
            text or f"drop hostPort {port[2]}",
            1.5,
            containers=without(spec.containers),
            init_containers=without(spec.init_containers),
        )
        yield from case.moving(_users(node, port), f"port {port}")


def amount_text(resource: str, amount: int) -> str:
    return f"{format_amount(resource, amount)} {'CPU' if resource == 'cpu' else resource}"


def _free(node: NodeView, resource: str, nominated: Mapping[str, list[PodInfo]]) -> int:
    return node.free(resource) - sum(pod.requests.get(resource, 0) for pod in nominated.get(node.name, ()))


def _fewest_to_move(case: Case, resource: str, node: NodeView) -> list[PodInfo]:
    """The largest pods until one is enough for the rest, and then the smallest such. Empty if none do."""

    def size(pod: PodInfo) -> int:
        return 1 if resource == "pods" else pod.requests.get(resource, 0)

    lacking = size(case.pod) - _free(node, resource, case.nominated())
    others = sorted(filter(case.movable, node.pods), key=lambda pod: (size(pod), pod.priority, pod.key))
    chosen: list[PodInfo] = []
    while others:
        if enough := next((pod for pod in others if size(pod) >= lacking), None):
            return [*chosen, enough]
        chosen.append(others.pop())
        lacking -= size(chosen[-1])
    return []


def _quantity(resource: str, amount: int) -> Quantity:
    return Quantity(f"{amount}m" if resource == "cpu" else amount)


def _text(resource: str, amount: int) -> str:
    """Exact, so that it can be pasted into a manifest."""
    return str(Quantity.from_nano(_quantity(resource, amount).nano))


def _users(node: NodeView, wanted: HostPort) -> list[PodInfo]:
    return [
        pod
        for pod in node.pods
        if any(
            used[1:] == wanted[1:] and (used[0] == wanted[0] or "0.0.0.0" in (used[0], wanted[0]))
            for used in pod.template.host_ports
        )
    ]
