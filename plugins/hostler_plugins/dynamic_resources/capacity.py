"""How much of a device's capacities a request takes, after the device's request policies."""

from hostler.objects import Device, DeviceCapacity, Quantity, RequestPolicy, ResourceList


def amounts_taken(wanted: ResourceList, device: Device) -> tuple[int, ...] | None:
    """An amount for each of the device's capacities, or None if even unused it could not give them."""
    if not wanted.keys() <= device.capacity.keys():
        return None
    amounts = []
    for name, capacity in device.capacity.items():
        amount = _amount(wanted.get(name), capacity)
        if amount is None or amount > capacity.value.nano:
            return None
        amounts.append(amount)
    return tuple(amounts)


def _amount(wanted: Quantity | None, capacity: DeviceCapacity) -> int | None:
    policy = capacity.request_policy or RequestPolicy()
    if wanted is None:
        return (policy.default or capacity.value).nano
    if limits := policy.valid_range:
        amount = max(wanted, limits.min).nano
        if limits.step and limits.step.value > 0 and wanted >= limits.min:
            # Kubernetes counts steps in whole units.
            whole = wanted.value + (limits.min.value - wanted.value) % limits.step.value
            amount = whole * 10**9
        return amount if limits.max is None or amount <= limits.max.nano else None
    if policy.valid_values:
        return min((value.nano for value in policy.valid_values if value >= wanted), default=None)
    return wanted.nano
