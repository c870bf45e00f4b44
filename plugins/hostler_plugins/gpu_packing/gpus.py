"""What is free of each node's GPUs, as arrays. A change recounts only the nodes that it concerns."""

from collections import Counter, defaultdict
from functools import partial

import msgspec
import numpy as np
from numpy.typing import NDArray

from hostler import Index, Ints, Nodes, NodeView, SnapshotView
from hostler.objects import AllocatedDevice, Device, Object, ResourceClaim
from hostler_plugins.gpu_packing.requests import WHOLE, GpuArgs, GpuRequest, Model, thousandths

Floats = NDArray[np.float64]
_DeviceId = tuple[str, str, str]
"""Driver, pool and name."""


class Room(msgspec.Struct, frozen=True):
    """What some nodes have free. Each array has a column for each node.

    `model` is a position in `models`. Of its `installed` GPUs, `whole` are untouched. `parts` has what is
    left of each GPU that is partly used, padded with zeros.
    """

    models: tuple[Model, ...]
    model: Ints
    installed: Ints
    whole: Ints
    parts: Ints
    cpu_milli: Floats
    memory_bytes: Floats

    def gpu_milli(self) -> Ints:
        total: Ints = WHOLE * self.whole + self.parts.sum(axis=0)
        return total

    def sizes(self, ask: GpuRequest) -> Ints:
        """How much the request takes of each GPU that it gets."""
        return np.array([ask.size(model) for model in self.models], np.int64).take(self.model)


class GpuUse(Index):
    """What allocated claims hold of each device."""

    kinds = (ResourceClaim,)

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self._holds: defaultdict[_DeviceId, list[AllocatedDevice]] = defaultdict(list)
        self._node_gpus: dict[GpuArgs, NodeGpus] = {}

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        before, after = _held_by(old), _held_by(new)
        for holds, change in ((before, list.remove), (after, list.append)) if before != after else ():
            for hold in holds:
                device = hold.driver, hold.pool, hold.device
                change(self._holds[device], hold)
                if not self._holds[device]:
                    del self._holds[device]
                for node_gpus in self._node_gpus.values():
                    node_gpus.outdate(device)

    def node_gpus(self, args: GpuArgs) -> "NodeGpus":
        """The snapshot's GPUs. It is valid until a node or a slice changes."""
        if args not in self._node_gpus:
            self._node_gpus[args] = NodeGpus(self, args)
        self._node_gpus[args].follow_nodes()
        return self._node_gpus[args]

    def free(self, device_id: _DeviceId, device: Device) -> int:
        """What is left of the device's fullest capacity."""
        holds = self._holds.get(device_id)
        if not holds:
            return WHOLE
        if not all(hold.share_id for hold in holds):
            return 0
        consumed: Counter[str] = Counter()
        for hold in holds:
            for name, amount in hold.consumed_capacity.items():
                consumed[name] += amount.nano
        used = (thousandths(consumed[name], capacity) for name, capacity in device.capacity.items())
        return WHOLE - max(used, default=0)


class NodeGpus:
    """A node's model is that of its first GPU. `largest` is the most GPUs on any node."""

    def __init__(self, use: GpuUse, args: GpuArgs) -> None:
        self._use, self._args, self._version = use, args, -1
        self._devices: list[dict[_DeviceId, Device]] = []
        self._row_of: dict[_DeviceId, int] = {}
        self._outdated: set[int] = set()
        self._whole, self._parts = np.zeros(0, np.int64), np.zeros((1, 0), np.int64)

    def follow_nodes(self) -> None:
        """Read the devices of the nodes that have changed."""
        nodes, seen = self._use.snapshot.nodes, self._version
        rows, self._version = nodes.changed_since(seen)
        if self._version == seen:
            return
        more = max(0, len(nodes) - len(self._devices))
        self._devices += [{}] * more
        for row in *rows, *range(len(nodes), len(self._devices)):
            for device in self._devices[row]:
                if self._row_of.get(device) == row:
                    del self._row_of[device]
        del self._devices[len(nodes) :]
        for row in rows:
            self._devices[row] = _devices_on(nodes[row], self._args.driver)
            self._row_of.update(dict.fromkeys(self._devices[row], row))
        self._outdated = {row for row in (*self._outdated, *rows) if row < len(nodes)}
        self._whole = np.pad(self._whole[: len(nodes)], (0, more))
        self._parts = np.pad(self._parts[:, : len(nodes)], ((0, 0), (0, more)))
        self._sum_up(nodes)

    def _sum_up(self, nodes: Nodes) -> None:
        """`models` has only those that some node has, in the order of the rows."""
        args = self._args
        models = nodes.categories((__name__, args), partial(_model_on, args))
        first_rows = np.sort(np.unique(models.ids, return_index=True)[1])
        numbers = np.zeros(models.size, np.int64)
        numbers[models.ids[first_rows]] = np.arange(len(first_rows))
        self._model = numbers.take(models.ids)
        self.models = tuple(_model_on(args, nodes[row]) for row in first_rows.tolist())
        counts = nodes.column((__name__, args.driver), lambda node: len(_devices_on(node, args.driver)))
        self._is_plain = (counts == 0) & (nodes.allocatable(args.resource) > 0)
        self._installed = np.where(self._is_plain, nodes.allocatable(args.resource), counts)
        self.largest = int(self._installed.max(initial=0))

    def outdate(self, device: _DeviceId) -> None:
        if device in self._row_of:
            self._outdated.add(self._row_of[device])

    def model_of(self, node_name: str) -> Model:
        return self.models[int(self._model[self._use.snapshot.row(node_name)])]

    def room(self, nodes: Nodes) -> Room:
        while self._outdated:
            self._recount(self._outdated.pop())
        whole = nodes.narrow(self._whole)
        if self._is_plain.any():
            plain = nodes.free(self._args.resource).clip(0, 2**32).astype(np.int64)
            whole = np.where(nodes.narrow(self._is_plain), plain, whole)
        parts = self._parts if nodes.rows is None else self._parts.take(nodes.rows, axis=1)
        cpu, memory = (nodes.free(resource).astype(np.float64) for resource in ("cpu", "memory"))
        return Room(
            self.models, nodes.narrow(self._model), nodes.narrow(self._installed), whole, parts, cpu, memory
        )

    def _recount(self, row: int) -> None:
        free = [self._use.free(*each) for each in self._devices[row].items()]
        parts = sorted(amount for amount in free if 0 < amount < WHOLE)
        if len(parts) > len(self._parts):
            self._parts = np.pad(self._parts, ((0, len(parts) - len(self._parts)), (0, 0)))
        self._whole[row] = free.count(WHOLE)
        self._parts[:, row] = parts + [0] * (len(self._parts) - len(parts))


def _held_by(claim: Object | None) -> list[AllocatedDevice]:
    allocation = claim.status.allocation if isinstance(claim, ResourceClaim) else None
    return [hold for hold in allocation.devices.results if not hold.admin_access] if allocation else []


def _model_on(args: GpuArgs, node: NodeView) -> Model:
    first = next(iter(_devices_on(node, args.driver).values()), None)
    return Model(node.labels.get(args.model_label, "")) if first is None else Model.of(first, args)


def _devices_on(node: NodeView, driver: str) -> dict[_DeviceId, Device]:
    """The driver's devices in the newest generation of each of the node's pools."""
    specs = [piece.spec for piece in node.slices if piece.spec.driver == driver]
    newest = {spec.pool.name: spec.pool.generation for spec in sorted(specs, key=lambda s: s.pool.generation)}
    return {
        (driver, spec.pool.name, device.name): device
        for spec in specs
        if spec.pool.generation == newest[spec.pool.name]
        for device in spec.devices
    }
