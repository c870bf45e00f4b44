"""The devices that a pod claims."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from hostler import objects as o
from hostler.planning.explain.case import Adviser, Case, Details, RemedyStep, grouped, place_text
from hostler.snapshot.node_info import NodeView


class DeviceAdviser(Adviser):
    def describe(self, case: Case, reason: str, nodes: Sequence[NodeView]) -> Details:
        if "not available on the node" in reason:
            return [
                (
                    f"claim {claim.key} already has its devices, at {place_text(place)}",
                    [node for node in nodes if not place.matches(node.name, node.labels)],
                )
                for claim in case.snapshot.claims_of(case.pod)
                if claim.status.allocation and (place := claim.status.allocation.node_selector)
            ]
        waiting = [claim for claim in case.snapshot.claims_of(case.pod) if not claim.status.allocation]
        if "cannot allocate" not in reason or not waiting:
            return ()
        needs = "needs " + " and ".join(f"{_devices(claim)} for claim {claim.key}" for claim in waiting)
        taken = Counter(
            (device.driver, device.pool)
            for claim in case.snapshot.all(o.ResourceClaim).values()
            if claim.status.allocation
            for device in claim.status.allocation.devices.results
        )

        def supply(node: NodeView) -> list[str]:
            total = sum(len(piece.spec.devices) for piece in node.slices)
            used = sum(taken[pool] for pool in {(s.spec.driver, s.spec.pool.name) for s in node.slices})
            noun = "device" if total == 1 else "devices"
            has = f"{total} {noun}, with {used} allocated" if total else "no devices of its own"
            return [f"{needs}; the node has {has}"]

        return grouped(nodes, supply)

    def changes(self, case: Case, reason: str, node: NodeView) -> Iterator[RemedyStep]:
        for claim in case.snapshot.claims_of(case.pod):
            for request in () if claim.status.allocation else claim.spec.devices.requests:
                if (exact := request.exactly) is None:
                    continue
                where = f"request {request.name} of claim {claim.key}"
                for count in range(min(exact.count - 1, 16), 0, -1):
                    put = (_with_request(claim, replace(request, exactly=replace(exact, count=count))),)
                    cost = 1 + 3 * (1 - count / exact.count)
                    yield RemedyStep(f"set count: {count} in {where}", f"count {where}", cost, put=put)
                if exact.selectors:
                    put = (_with_request(claim, replace(request, exactly=replace(exact, selectors=()))),)
                    yield RemedyStep(f"drop the selectors of {where}", f"selectors {where}", 2, put=put)
        for entry in case.pod.spec.resource_claims:
            others = tuple(each for each in case.pod.spec.resource_claims if each is not entry)
            yield case.edit(f"do without the resource claim {entry.name}", 4.5, resource_claims=others)


def _devices(claim: o.ResourceClaim) -> str:
    def text(exact: o.ExactDeviceRequest) -> str:
        count = "all" if exact.allocation_mode == "All" else exact.count
        return f"{count} {exact.device_class_name}" + (" (with selectors)" if exact.selectors else "")

    requests = claim.spec.devices.requests
    return ", ".join(
        " or ".join(map(text, [r.exactly] if r.exactly else r.first_available)) for r in requests
    )


def _with_request(claim: o.ResourceClaim, new: o.DeviceRequest) -> o.ResourceClaim:
    requests = tuple(new if each.name == new.name else each for each in claim.spec.devices.requests)
    return replace(claim, spec=o.ResourceClaimSpec(replace(claim.spec.devices, requests=requests)))
