"""Which disks each node has attached, and how many more each of its drivers can take."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import ClassVar, NamedTuple, TypeVar

from hostler import Index, PodInfo, SnapshotView, Tally
from hostler.objects import (
    CSI_DRIVERS,
    CSINode,
    Object,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from hostler_plugins.volumes.in_tree import COUNTED_PLUGINS, PORTWORX, disk_id, has_migrated, plugin_of

K = TypeVar("K", bound=Object)
V = TypeVar("V")
_Address = tuple[type[Object], str]


class Disk(NamedTuple):
    """A claim that has no volume yet stands for a disk of its own."""

    driver: str
    handle: str


class Lookup:
    """Follows volumes to their disks, and notes in `read` each object that it looked for."""

    def __init__(self, snapshot: SnapshotView) -> None:
        self._snapshot = snapshot
        self.read: set[_Address] = set()

    def get(self, kind: type[K], key: str) -> K | None:
        self.read.add((kind, key))
        return self._snapshot.get(kind, key)

    def disks(self, pod: PodInfo, *, with_portworx: bool) -> set[Disk]:
        """In-tree Portworx disks count only on nodes that have migrated them; the other kinds always do."""
        return {
            Disk(CSI_DRIVERS.get(provider, provider), handle)
            for provider, handle in self._sources(pod)
            if provider in COUNTED_PLUGINS or provider not in CSI_DRIVERS
            if with_portworx or provider != PORTWORX
        }

    def _sources(self, pod: PodInfo) -> Iterator[tuple[str, str]]:
        for volume in pod.template.spec.volumes:
            if name := volume.claim_name(pod.name):
                if claim := self.get(PersistentVolumeClaim, pod.pod.sibling_key(name)):
                    yield from self._behind(claim)
            elif plugin := plugin_of(volume):
                yield plugin, disk_id(plugin, volume, {})

    def _behind(self, claim: PersistentVolumeClaim) -> Iterator[tuple[str, str]]:
        volume = self.get(PersistentVolume, claim.spec.volume_name)
        if volume is None:
            if storage_class := self.get(StorageClass, claim.storage_class):
                yield storage_class.provisioner, f"<{claim.key}>"
        elif volume.spec.csi:
            yield volume.spec.csi.driver, volume.spec.csi.volume_handle
        elif plugin := plugin_of(volume.spec):
            yield plugin, disk_id(plugin, volume.spec, volume.metadata.labels)


class NodeDisks(NamedTuple):
    """`room` has only the drivers with a limit. `in_use` are the disks of the node's pods."""

    room: dict[str, int]
    in_use: set[Disk]
    with_portworx: bool
    read: set[_Address]


_UNLIMITED = NodeDisks({}, set(), False, set())


class Attachments(Index):
    """A change only marks the nodes whose count rested on it. They are counted again when next asked
    about."""

    kinds = (CSINode, VolumeAttachment, PersistentVolumeClaim, PersistentVolume, StorageClass)
    always_portworx: ClassVar[bool] = False

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self._pods: dict[str, dict[str, PodInfo]] = {}
        self._attachments: dict[str, dict[str, VolumeAttachment]] = {}
        self._counted: dict[str, NodeDisks] = {}
        self._nodes_with: dict[_Address | Disk, set[str]] = {}
        self._tallies: dict[str, tuple[Tally, Tally]] = {}
        self._outdated: set[str] = set()

    def on(self, node_name: str) -> NodeDisks:
        self._catch_up()
        return self._counted.get(node_name, _UNLIMITED)

    def tallies(self, driver: str) -> tuple[Tally, Tally] | None:
        """1 for each node where the driver has a limit, and its room there. None if it never had one."""
        self._catch_up()
        return self._tallies.get(driver)

    def users(self, disk: Disk) -> set[str]:
        """The nodes with limits where a pod uses the disk."""
        self._catch_up()
        return self._nodes_with.get(disk, set())

    def pod_changed(self, pod: PodInfo, node_name: str, sign: int) -> None:
        if pod.template.spec.volumes:
            self._file(self._pods, node_name, pod.uid, pod if sign > 0 else None)

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        for obj, kept in (old, None), (new, new):
            if isinstance(obj, VolumeAttachment):
                self._file(self._attachments, obj.spec.node_name, obj.name, obj if kept else None)
            elif isinstance(obj, CSINode):
                self._outdated.add(obj.name)
            elif obj is not None:
                self._outdated.update(self._nodes_with.get((type(obj), obj.key), ()))

    def _file(self, by_node: dict[str, dict[str, V]], node_name: str, key: str, item: V | None) -> None:
        items = by_node.setdefault(node_name, {})
        items.pop(key, None)
        if item is not None:
            items[key] = item
        elif not items:
            del by_node[node_name]
        if node_name in self._counted:
            self._outdated.add(node_name)

    def _catch_up(self) -> None:
        for name in self._outdated:
            old, new = self._counted.pop(name, _UNLIMITED), self._count(name)
            if new.room:
                self._counted[name] = new
            for disks, sign in (old, -1), (new, 1):
                for driver, room in disks.room.items():
                    if driver not in self._tallies:
                        self._tallies[driver] = Tally(self.snapshot), Tally(self.snapshot)
                    self._tallies[driver][0].add(name, sign)
                    self._tallies[driver][1].add(name, sign * room)
            before, after = old.read | old.in_use, new.read | new.in_use
            for key in after - before:
                self._nodes_with.setdefault(key, set()).add(name)
            for key in before - after:
                self._nodes_with[key].remove(name)
                if not self._nodes_with[key]:
                    del self._nodes_with[key]
        self._outdated.clear()

    def _count(self, name: str) -> NodeDisks:
        csi_node, lookup = self.snapshot.get(CSINode, name), Lookup(self.snapshot)
        drivers = csi_node.spec.drivers if csi_node else ()
        limits = {d.name: d.allocatable.count for d in drivers if d.allocatable.count is not None}
        if not limits:
            return _UNLIMITED
        with_portworx = self.always_portworx or has_migrated(csi_node, PORTWORX)
        pods = self._pods.get(name, {}).values()
        in_use = {disk for pod in pods for disk in lookup.disks(pod, with_portworx=with_portworx)}
        attached = set(in_use)
        for attachment in self._attachments.get(name, {}).values():
            volume = lookup.get(PersistentVolume, attachment.spec.source.persistent_volume_name)
            if volume and volume.spec.csi:
                attached.add(Disk(attachment.spec.attacher, volume.spec.csi.volume_handle))
        counts = Counter(disk.driver for disk in attached)
        room = {driver: limit - counts[driver] for driver, limit in limits.items()}
        return NodeDisks(room, in_use, with_portworx, lookup.read)


class MigratedAttachments(Attachments):
    """For the versions in which every CSINode is taken to have migrated Portworx."""

    always_portworx = True


class Drivers(Index):
    """For each CSI driver, 1 on the nodes that have it."""

    kinds = (CSINode,)

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self.tallies: defaultdict[str, Tally] = defaultdict(lambda: Tally(snapshot))

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        for csi_node, sign in (old, -1), (new, 1):
            if isinstance(csi_node, CSINode):
                for driver in csi_node.spec.drivers:
                    self.tallies[driver.name].add(csi_node.name, sign)
