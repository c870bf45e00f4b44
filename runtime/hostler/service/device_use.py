"""How much of each node's own devices is claimed."""

from collections import defaultdict

from hostler.objects import AllocatedDevice, Device, ResourceClaim, ResourceSlice
from hostler.snapshot.view import SnapshotView


def device_use(snapshot: SnapshotView) -> tuple[list[int], list[float]]:
    """For each node, how many devices it has and how many are taken. A shared device counts in part."""
    counts, taken = [0] * len(snapshot.nodes), [0.0] * len(snapshot.nodes)
    claimed: defaultdict[tuple[str, str], list[AllocatedDevice]] = defaultdict(list)
    for claim in snapshot.all(ResourceClaim).values():
        for result in claim.status.allocation.devices.results if claim.status.allocation else ():
            if not result.admin_access:
                claimed[result.driver, result.pool].append(result)
    for spec in (each.spec for each in snapshot.all(ResourceSlice).values()):
        if (row := snapshot.row(spec.node_name)) is None:
            continue
        counts[row] += len(spec.devices)
        if results := claimed.get((spec.driver, spec.pool.name)):
            devices = {device.name: device for device in spec.devices}
            taken[row] += sum(
                _share(each, devices[each.device]) for each in results if each.device in devices
            )
    return counts, [round(amount, 3) for amount in taken]


def _share(result: AllocatedDevice, device: Device) -> float:
    """Of the capacity that it takes most of."""
    shares = (
        amount.milli / whole.value.milli
        for name, amount in result.consumed_capacity.items()
        if (whole := device.capacity.get(name)) and whole.value.milli
    )
    return max(shares, default=1.0)
