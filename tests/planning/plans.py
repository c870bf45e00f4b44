"""Builders for the planners' tests, and the checks that carry a plan out on a fresh snapshot."""

from itertools import groupby

from msgspec.structs import replace

from hostler import ClusterSnapshot
from hostler.controllers import settle
from hostler.manifests import loads
from hostler.objects import HOSTNAME_LABEL, ZONE_LABEL, Node, ObjectMeta, Pod, to_json
from hostler.testing import make_node, make_pod

GPU = "gpu.example.com"


def replica(name, node="", *, app="web", kind="ReplicaSet", labels=None, metadata=None, **fields):
    owner = {"ownerReferences": [{"kind": kind, "name": app, "controller": True}], **(metadata or {})}
    return make_pod(name, labels={"app": app, **(labels or {})}, metadata=owner, node_name=node, **fields)


def group(name, price=None, max_count=None, **fields):
    notes = {"hostler/price": price, "hostler/max-count": max_count}
    return make_node(name, annotations={k: str(v) for k, v in notes.items() if v is not None}, **fields)


def near(app, key=HOSTNAME_LABEL, kind="podAffinity"):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def apart(app="web", key=HOSTNAME_LABEL):
    return near(app, key, "podAntiAffinity")


def spread(app="web", key=ZONE_LABEL):
    rule = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topology_spread_constraints": [{**rule, "labelSelector": {"matchLabels": {"app": app}}}]}


def gang(name, size, key=None):
    notes = {"hostler/gang": name, "hostler/gang-min-member": str(size)}
    return {"annotations": notes | ({"hostler/gang-topology-key": key} if key else {})}


def document(kind, name, api="v1", **fields):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **fields}


def budget(allowed, app="web", name="budget", **spec):
    status = {"disruptionsAllowed": allowed, "currentHealthy": 5 + allowed, "desiredHealthy": 5}
    spec = {"selector": {"matchLabels": {"app": app}}, "minAvailable": 5, **spec}
    return read(document("PodDisruptionBudget", name, "policy/v1", spec=spec, status=status))[0]


def workload(kind, name, replicas=None, *, cpu="1", pod=None, **spec):
    container = {"name": "main", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **(pod or {})}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template, **spec}
    return document(
        kind, name, "apps/v1", spec={key: value for key, value in spec.items() if value is not None}
    )


def storage_class(mode="WaitForFirstConsumer", provisioner="disk.example.com"):
    return document(
        "StorageClass", "disks", "storage.k8s.io/v1", provisioner=provisioner, volumeBindingMode=mode
    )


DISK = {
    "accessModes": ["ReadWriteOnce"],
    "storageClassName": "disks",
    "resources": {"requests": {"storage": "1Gi"}},
}
WANTS_GPU = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]


def gpu_class():
    request = {"name": "gpu", "exactly": {"deviceClassName": GPU}}
    spec = {"spec": {"devices": {"requests": [request]}}}
    return [
        document("DeviceClass", GPU, "resource.k8s.io/v1"),
        document("ResourceClaimTemplate", "gpu", "resource.k8s.io/v1", spec=spec),
    ]


def gpus(node, count):
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {
        "driver": GPU,
        "nodeName": node,
        "pool": pool,
        "devices": [{"name": f"g{i}"} for i in range(count)],
    }
    return document("ResourceSlice", f"{node}-gpus", "resource.k8s.io/v1", spec=spec)


def read(*items, beside=()):
    """Documents and built objects, through the loader."""
    texts = (to_json(item).decode() for item in items)
    kinds = ("" if isinstance(i, dict) else f'"apiVersion":"v1","kind":"{type(i).__name__}",' for i in items)
    return loads(
        "\n---\n".join(f"{{{k}{t[1:]}" for k, t in zip(kinds, texts, strict=True)), "test", beside=beside
    ).objects


def carry_out(objects, placed=(), moves=(), removed=(), profiles=None):
    """A fresh snapshot after the placements and then the moves, each pod passing the filters in its turn."""
    snapshot = ClusterSnapshot(settle(objects), profiles)
    pods = {obj.key: obj for obj in objects if isinstance(obj, Pod)}
    for each in placed:
        snapshot.schedule_pod(pods[each.pod], each.node)
    assert len({move.pod for move in moves}) == len(moves), "a pod moves twice"
    for _, step in groupby(moves, lambda move: move.step):
        step = list(step)
        for move in step:
            snapshot.unschedule_pod(*move.pod.split("/"), move.from_)
        for move in step:
            assert move.to not in removed
            pod = pods[move.pod]
            snapshot.schedule_pod(replace(pod, spec=replace(pod.spec, node_name="")), move.to)
    for name in removed:
        owners = [pod.template.controller for pod in snapshot.node(name).pods]
        assert all(owner and owner.kind in ("DaemonSet", "Node") for owner in owners), f"{name} is not empty"
    return snapshot


def bought(plan, groups):
    """The nodes that a scale-up adds."""
    templates = {obj.name: obj for obj in groups if isinstance(obj, Node)}
    return [
        replace(node, metadata=ObjectMeta(name, labels=node.metadata.labels | {HOSTNAME_LABEL: name}))
        for addition in plan.add
        for name in addition.nodes
        for node in [templates[addition.group]]
    ]
