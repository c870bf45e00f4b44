"""Random storage: classes, drivers, volumes, and the claims and disks that pods use."""

from itertools import count

from hostler.objects import BIND_COMPLETED, CSI_DRIVERS, HOSTNAME_LABEL, SELECTED_NODE, ZONE_LABEL
from tests.cluster.differential.fixtures import (
    DELETED,
    REGION,
    ZONES,
    document,
    named_node,
    node_selector,
    requirement,
)
from tests.cluster.differential.nodes import OLD_ZONE

_DRIVERS = ["a.csi.test", "b.csi.test"]
_MODES = ["ReadWriteOnce", "ReadWriteMany", "ReadOnlyMany"]
_WAITING = ["local", "local", "made", "tracked", "in-tree"]


class Storage:
    """`documents` grows as pods ask for `volumes`. With `scored`, no two pools of a class overlap, because
    kube-scheduler would score by whichever it lists first."""

    def __init__(self, dice, node_names, *, scored):
        self._dice, self._nodes, self._numbers, self._claims = dice, node_names, count(1), {}
        self.documents = [*self._classes(), *self._pools(scored)]
        self.documents += [self._csi_node(name) for name in node_names if dice.chance(0.85)]
        for _ in range(dice.randint(0, 3 * len(node_names))):
            phase = dice.pick("Available", "Available", "Available", "Available", "Released", "Pending")
            self._volume(dice.choice(_WAITING), status={"phase": phase})

    def volumes(self, pod_name, namespace):
        dice = self._dice
        volumes = [{"name": f"v{n}", **self._source(namespace)} for n in range(dice.pick(1, 1, 2, 3))]
        if dice.chance(0.15):
            template = {"volumeClaimTemplate": {"spec": self._claim_spec(dice.choice(_WAITING))}}
            volumes.append({"name": "scratch", "ephemeral": template})
            owner = {"apiVersion": "v1", "kind": "Pod", "name": pod_name, "controller": True}
            self._claim(f"{pod_name}-scratch", namespace, {"ownerReferences": [owner]})
        return volumes

    def _source(self, namespace):
        dice, known = self._dice, self._claims.setdefault(namespace, [])
        if dice.uses("inline disks"):
            return self._disk(inline=True)
        if dice.chance(0.01):
            return {"persistentVolumeClaim": {"claimName": "absent"}}
        if known and dice.chance(0.3):
            return {"persistentVolumeClaim": {"claimName": dice.choice(known)}}
        known.append(f"claim-{next(self._numbers)}")
        self._claim(
            known[-1], namespace, {**DELETED, "finalizers": ["test/held"]} if dice.chance(0.01) else {}
        )
        return {"persistentVolumeClaim": {"claimName": known[-1]}}

    def _claim(self, name, namespace, metadata):
        dice, status = self._dice, {}
        storage_class = dice.pick("at-once", "absent", "") if dice.chance(0.04) else dice.choice(_WAITING)
        spec, annotations = self._claim_spec(storage_class), {}
        reference = {"claimRef": {"namespace": namespace, "name": name}}
        if dice.chance(0.5):
            spec["volumeName"] = self._volume(storage_class, reference) if dice.chance(0.97) else "absent"
            annotations = dice.maybe(0.98, **{BIND_COMPLETED: "yes"})
            status = dice.maybe(0.01, status={"phase": "Lost"})
            if dice.chance(0.3):
                attached = {"nodeName": dice.choice(self._nodes), "attacher": dice.choice(_DRIVERS)}
                attached["source"] = {"persistentVolumeName": spec["volumeName"]}
                self.documents.append(document("VolumeAttachment", f"of-{name}", spec=attached))
        elif dice.chance(0.1):
            annotations = {SELECTED_NODE: dice.choice(self._nodes)}
        elif dice.chance(0.1):
            self._volume(storage_class, reference)
        if dice.chance(0.05):
            annotations["volume.beta.kubernetes.io/storage-class"] = spec.pop("storageClassName")
        elif dice.chance(0.05):
            del spec["storageClassName"]
        metadata = {**metadata, "annotations": annotations}
        self.documents.append(
            document("PersistentVolumeClaim", name, namespace, metadata=metadata, spec=spec, **status)
        )

    def _claim_spec(self, storage_class):
        dice = self._dice
        return {
            "storageClassName": storage_class,
            "accessModes": [dice.pick(*_MODES, *["ReadWriteOnce"] * 6, "ReadWriteOncePod")],
            "resources": {"requests": {"storage": dice.pick("1Gi", "1Gi", "5Gi", "10Gi", "40Gi")}},
            **dice.maybe(0.05, volumeMode="Block", volumeAttributesClassName="gold"),
            **dice.maybe(0.1, selector=dice.pick({}, {"matchLabels": {"grade": "a"}})),
        }

    def _volume(self, storage_class, spec=None, **fields):
        """Sizes all differ, because kube-scheduler picks at random among equals."""
        dice, number = self._dice, next(self._numbers)
        csi = {"csi": {"driver": dice.choice(_DRIVERS), "volumeHandle": f"h{dice.randint(1, 40)}"}}
        plain = {"nfs": {"server": "files.test", "path": "/"}} if dice.chance(0.1) else csi
        spec = {
            "storageClassName": storage_class,
            "capacity": {"storage": f"{dice.pick(1, 5, 10, 50) * 1024 + number - 3}Mi"},
            "accessModes": dice.pick(_MODES, _MODES[:1], _MODES[:1], _MODES[1:], ["ReadWriteOncePod"]),
            **(self._disk(inline=False) if dice.uses("in-tree volumes") else plain),
            **dice.maybe(0.05, volumeMode="Block"),
            **dice.maybe(0.7, nodeAffinity={"required": self._affinity()}),
            **(spec or {}),
        }
        spec |= dice.maybe(0.05 * ("csi" in spec), volumeAttributesClassName="gold")
        zones = "__".join(dice.some(ZONES, 1, 3))
        labels = dice.maybe(0.15, **{ZONE_LABEL: zones, OLD_ZONE: zones, REGION: "r1"})
        metadata = {"labels": labels | {"grade": dice.pick("a", "b")}}
        self.documents.append(
            document("PersistentVolume", f"pv-{number}", metadata=metadata, spec=spec, **fields)
        )
        return f"pv-{number}"

    def _affinity(self):
        dice = self._dice
        host = node_selector(requirement(HOSTNAME_LABEL, "In", dice.choice(self._nodes)))
        zones = requirement(dice.pick(ZONE_LABEL, ZONE_LABEL, OLD_ZONE), "In", *dice.some(ZONES))
        either = {"nodeSelectorTerms": [*host["nodeSelectorTerms"], {"matchExpressions": [zones]}]}
        narrow = node_selector(zones, requirement("disk", "NotIn", "hdd"))
        return dice.pick(host, host, node_selector(zones), either, narrow, named_node(self._nodes[0]))

    def _disk(self, *, inline):
        dice = self._dice
        name, read_only = f"vol-{dice.randint(1, 4)}", {"readOnly": dice.chance(0.5)}
        azure = {
            "diskName": name,
            "diskURI": f"/subscriptions/s/resourceGroups/g/disks/{name}",
            "kind": "Managed",
        }
        disks = {
            "awsElasticBlockStore": {"volumeID": dice.pick(name, f"aws://eu-r1-a/{name}"), **read_only},
            "gcePersistentDisk": {"pdName": name, **read_only},
            "cinder": {"volumeID": name},
            "portworxVolume": {"volumeID": name},
            "azureDisk": azure,
            "vsphereVolume": {"volumePath": name},
            "iscsi": {"targetPortal": "127.0.0.1", "iqn": f"iqn.2020-01.test:{name}", "lun": 0, **read_only},
            "rbd": {"monitors": dice.some(["m1", "m2", "m3"]), "image": name, **read_only},
        }
        if inline:
            disks["csi"] = {"driver": _DRIVERS[0]}
        kind = dice.pick(*disks, "awsElasticBlockStore", "gcePersistentDisk")
        return {kind: disks[kind]}

    def _classes(self):
        dice = self._dice
        provisioners = {
            "local": "kubernetes.io/no-provisioner",
            "made": _DRIVERS[0],
            "tracked": _DRIVERS[1],
            "in-tree": dice.choice(list(CSI_DRIVERS)),
        }
        for name, provisioner in provisioners.items():
            terms = [
                {"matchLabelExpressions": [{"key": ZONE_LABEL, "values": [z]}]} for z in dice.some(ZONES)
            ]
            fields = {"volumeBindingMode": "WaitForFirstConsumer", **dice.maybe(0.4, allowedTopologies=terms)}
            yield document("StorageClass", name, provisioner=provisioner, **fields)
        yield document("StorageClass", "at-once", provisioner=_DRIVERS[0])
        yield document("CSIDriver", _DRIVERS[0], spec={"storageCapacity": dice.chance(0.1)})
        yield document("CSIDriver", _DRIVERS[1], spec={"storageCapacity": True})

    def _pools(self, scored):
        dice = self._dice
        places = [{"matchLabels": {HOSTNAME_LABEL: name}} for name in self._nodes]
        if not scored:
            places += [{"matchLabels": {ZONE_LABEL: zone}} for zone in ZONES] + [{}, None]
        for number, place in enumerate(places):
            sizes = dice.maybe(1 if scored else 0.8, capacity=dice.pick("0", "5Gi", "20Gi", "100Gi"))
            sizes |= dice.maybe(0.3, maximumVolumeSize=dice.pick("1Gi", "10Gi"))
            if dice.chance(0.6):
                fields = {"storageClassName": "tracked", "nodeTopology": place, **sizes}
                yield document("CSIStorageCapacity", f"pool-{number}", "default", **fields)

    def _csi_node(self, name):
        dice = self._dice
        drivers = [
            {
                "name": driver,
                "nodeID": name,
                **dice.maybe(0.8, allocatable={"count": dice.pick(0, 1, 2, 3, 5, 25)}),
            }
            for driver in [*_DRIVERS, *CSI_DRIVERS.values()]
            if dice.chance(0.8)
        ]
        migrated = {"storage.alpha.kubernetes.io/migrated-plugins": ",".join(dice.some(CSI_DRIVERS, 0, 7))}
        return document(
            "CSINode", name, metadata=dice.maybe(0.7, annotations=migrated), spec={"drivers": drivers}
        )
