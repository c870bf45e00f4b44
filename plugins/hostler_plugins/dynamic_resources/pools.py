"""A pool's devices and what is left of them, in a form without names, so that alike pools compare equal."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from hostler.objects import (
    AllocatedDevice,
    Device,
    DeviceAttribute,
    NodeSelector,
    ResourceSlice,
    Taint,
    to_json,
)

PoolId = tuple[str, str]
"""Driver and pool."""

Scope = str | NodeSelector | None
"""The nodes that reach a device: one by name, those that a selector accepts, or all."""

_OF_UNKNOWN_TYPE = DeviceAttribute()


class Model:
    """All that a request can tell of a device. Equal models are one object."""

    __slots__ = ("__weakref__", "device", "driver")

    def __init__(self, driver: str, device: Device) -> None:
        self.driver, self.device = driver, device

    def attribute(self, qualified: str) -> DeviceAttribute | None:
        attributes = self.device.attributes
        found = attributes.get(qualified) or attributes.get(qualified.removeprefix(f"{self.driver}/"))
        return None if found == _OF_UNKNOWN_TYPE else found


_models: WeakValueDictionary[bytes, Model] = WeakValueDictionary()


AddedTaints = Callable[[str, Model], tuple[Taint, ...]]
"""The taints that a device of this name and model has besides its own."""


def _model_of(driver: str, device: Device, added_taints: AddedTaints) -> Model:
    bare = replace(device, name="", consumes_counters=(), node_name="", node_selector=None, all_nodes=False)
    model = _interned(driver, bare)
    added = added_taints(device.name, model)
    return _interned(driver, replace(bare, taints=bare.taints + added)) if added else model


def _interned(driver: str, device: Device) -> Model:
    return _models.setdefault(to_json((driver, device)), Model(driver, device))


class Use:
    """What allocated claims have of one device. Capacity is in billionths, here and throughout."""

    def __init__(self) -> None:
        self.owners = self.shares = 0
        self.consumed: Counter[str] = Counter()

    def count(self, result: AllocatedDevice, sign: int) -> None:
        if result.share_id:
            self.shares += sign
            for name, amount in result.consumed_capacity.items():
                self.consumed[name] += sign * amount.nano
        else:
            self.owners += sign


class DeviceState(msgspec.Struct, frozen=True, cache_hash=True):
    """A device as things stand. One that is `taken` cannot be shared; one that is merely `in_use` can.

    `left` follows the order of the model's capacities. `draws` are amounts of the pool's counters, by number.
    """

    model: Model
    draws: tuple[tuple[int, int], ...]
    left: tuple[int, ...]
    in_use: bool
    taken: bool


class PoolState(msgspec.Struct, frozen=True, cache_hash=True):
    """A pool as things stand. `invalid` and `incomplete` are empty, or say what is wrong with it.

    It `miscounts` if a counter set's name is used twice, or a device draws on a counter that is missing.
    """

    states: tuple[DeviceState, ...]
    counters: tuple[int, ...]
    invalid: str
    incomplete: str
    miscounts: bool


class Pool:
    """The slices of a pool's newest generation, by name. `scopes` has the positions of each scope's
    devices."""

    def __init__(
        self, slices: Collection[ResourceSlice], uses: Mapping[str, Use], added_taints: AddedTaints
    ) -> None:
        newest = max(piece.spec.pool.generation for piece in slices)
        current = sorted((s for s in slices if s.spec.pool.generation == newest), key=lambda s: s.name)
        self.driver, self.name = current[0].spec.driver, current[0].spec.pool.name
        listed = [(piece, device) for piece in current for device in piece.spec.devices]
        self.devices = [device for _, device in listed]
        self.scope_of = [_scope(piece, device) for piece, device in listed]
        self.scopes: dict[Scope, list[int]] = {}
        for position, scope in enumerate(self.scope_of):
            self.scopes.setdefault(scope, []).append(position)
        self._positions = {device.name: position for position, device in enumerate(self.devices)}
        counters = _Counters(current)
        states = tuple(
            _device_state(
                _model_of(self.driver, device, added_taints),
                counters.draws(piece, device),
                uses.get(device.name),
            )
            for piece, device in listed
        )
        repeated = [d.name for position, d in enumerate(self.devices) if self._positions[d.name] != position]
        self.state = PoolState(
            states,
            tuple(counters.totals),
            f"pool {self.name} is invalid: duplicate device name {repeated[0]}" if repeated else "",
            f"resource pool {self.driver}/{self.name} is currently being updated"
            if len(current) != current[0].spec.pool.resource_slice_count
            else "",
            counters.has_repeats or any(number == 0 for state in states for number, _ in state.draws),
        )
        self.has_conditions = any(device.binding_conditions for device in self.devices)

    def update_use(self, device_name: str, use: Use | None) -> None:
        position = self._positions.get(device_name)
        if position is not None:
            states = list(self.state.states)
            states[position] = _device_state(states[position].model, states[position].draws, use)
            self.state = replace(self.state, states=tuple(states))


def _scope(piece: ResourceSlice, device: Device) -> Scope:
    """A device that names no nodes at all is on the node called "", so on none."""
    source = device if piece.spec.per_device_node_selection else piece.spec
    return source.node_name or source.node_selector or (None if source.all_nodes else "")


def _device_state(model: Model, draws: tuple[tuple[int, int], ...], use: Use | None) -> DeviceState:
    capacities = model.device.capacity.items()
    left = tuple(each.value.nano - (use.consumed[name] if use else 0) for name, each in capacities)
    taken = use is not None and (use.owners > 0 or not model.device.allow_multiple_allocations)
    return DeviceState(model, draws, left, use is not None, taken)


class _Counters:
    """Numbers a pool's shared counters. Number 0 stands for those that no slice declares, and has nothing."""

    def __init__(self, slices: list[ResourceSlice]) -> None:
        self.totals = [0]
        names = [group.name for piece in slices for group in piece.spec.shared_counters]
        self.has_repeats = len(set(names)) < len(names)
        self._numbers: dict[tuple[str | None, str, str], int] = {}
        for piece in slices:
            for group in piece.spec.shared_counters:
                for name, counter in group.counters.items():
                    self._numbers[piece.name, group.name, name] = len(self.totals)
                    self._numbers.setdefault((None, group.name, name), len(self.totals))
                    self.totals.append(counter.value.nano)

    def draws(self, piece: ResourceSlice, device: Device) -> tuple[tuple[int, int], ...]:
        """A counter set is looked for in the device's own slice, then in the rest of the pool."""
        amounts: Counter[int] = Counter()
        for group in device.consumes_counters:
            for name, counter in group.counters.items():
                elsewhere = self._numbers.get((None, group.counter_set, name), 0)
                amounts[self._numbers.get((piece.name, group.counter_set, name), elsewhere)] += (
                    counter.value.nano
                )
        return tuple(amounts.items())
