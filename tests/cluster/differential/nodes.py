"""Random nodes."""

from hostler.objects import HOSTNAME_LABEL, ZONE_LABEL
from tests.cluster.differential.fixtures import (
    EXTENDED,
    IMAGE_MEBIBYTES,
    NODE_LABELS,
    REGION,
    ZONES,
    document,
)

TAINT_KEYS = ["dedicated", "spot", "flaky", "node.kubernetes.io/not-ready"]
EFFECTS = ["NoSchedule", "PreferNoSchedule", "PreferNoSchedule", "NoExecute"]
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
DRIVER_ZONES = [
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.cinder.csi.openstack.org/zone",
]


def node(dice, name):
    taints = {(dice.choice(TAINT_KEYS), dice.choice(EFFECTS)) for _ in range(3) if dice.uses("taints")}
    spec = {
        "unschedulable": dice.uses("cordons") and dice.chance(0.5),
        "taints": [{"key": k, "effect": e, "value": dice.pick("", "a", "b")} for k, e in sorted(taints)],
    }
    # An image has one size, because kube-scheduler keeps that of whichever node it happens to see first.
    images = [{"names": [image], "sizeBytes": size * 2**20 + 7} for image, size in IMAGE_MEBIBYTES.items()]
    images[0]["names"].append("app@sha256:cd")
    status = {
        dice.pick("allocatable", "allocatable", "capacity"): _room(dice),
        "images": [image for image in images if dice.uses("images")],
        "conditions": [{"type": "Ready", "status": dice.pick("True", "True", "False")}],
    }
    return document("Node", name, metadata={"labels": _labels(dice, name)}, spec=spec, status=status)


def _labels(dice, name):
    zone = dice.choice(ZONES)
    labels = {HOSTNAME_LABEL: name, ZONE_LABEL: zone, REGION: dice.pick("r1", "r1", "r1", "r2")}
    labels |= {key: dice.choice(values) for key, values in NODE_LABELS.items()}
    if dice.uses("odd hostnames"):
        labels[HOSTNAME_LABEL] = "twin"
    labels = {key: value for key, value in labels.items() if not (dice.uses("gaps") and dice.chance(0.6))}
    return labels | {key: zone for key in [OLD_ZONE, *DRIVER_ZONES] if dice.chance(0.5)}


def _room(dice):
    room = {
        "cpu": dice.pick("2", "3900m", "4", "7910m", "16", "96"),
        "memory": dice.pick("4Gi", "7821Mi", "16G", "32863412Ki", "64Gi", "1536Gi"),
        "pods": dice.pick("3", "5", "8") if dice.uses("few pods") else "110",
        **dice.maybe(0.8, **{"ephemeral-storage": dice.pick("10Gi", "47233297124", "1Ti")}),
        **dice.maybe(0.6, **{"hugepages-2Mi": dice.pick("0", "64Mi", "1Gi")}),
        **dice.maybe(0.6, **{name: dice.pick("0", "1", "4", "8") for name in EXTENDED}),
    }
    if dice.uses("nothing allocatable"):
        name = dice.pick("cpu", "memory", "pods")
        del room[name]
        room |= dice.maybe(0.5, **{name: "0"})
    return room
