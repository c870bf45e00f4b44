"""How costs grow with the number of static volumes, and what nodes' images add when nodes change."""

from collections.abc import Iterator
from functools import partial
from random import Random

import trio
from msgspec.structs import replace

from benchmarks.figures import Row
from benchmarks.growth.timing import cpu_s
from hostler import ClusterSnapshot
from hostler.load import make_stream
from hostler.load.stream import node, node_name
from hostler.objects import (
    HOSTNAME_LABEL,
    ZONE_LABEL,
    Node,
    Object,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    StorageClass,
    from_data,
)
from hostler.planning import drain_each, simulate
from hostler.testing import make_pod

_VOLUMES_PER_NODE = 4
_HOMES = {"local": HOSTNAME_LABEL, "zonal": ZONE_LABEL, "unrestricted": None}


def _with_static_volumes(count: int, topology_key: str | None) -> Iterator[Object]:
    """So many volumes, claims and pods. Sizes differ, and any volume holds any claim."""
    rng, nodes = Random(0), [node(index) for index in range(count // _VOLUMES_PER_NODE)]
    yield from nodes
    waits = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    yield from_data(StorageClass, {"metadata": {"name": "static"}, **waits})
    for index in range(count):
        name, kind = f"data-{index}", {"storageClassName": "static", "accessModes": ["ReadWriteOnce"]}
        volume = kind | {"capacity": {"storage": f"{rng.randint(100, 200)}Gi"}}
        if topology_key:
            value = nodes[index % len(nodes)].metadata.labels[topology_key]
            term = {"matchExpressions": [{"key": topology_key, "operator": "In", "values": [value]}]}
            volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        claim = kind | {"resources": {"requests": {"storage": f"{rng.randint(1, 100)}Gi"}}}
        yield from_data(PersistentVolume, {"metadata": {"name": name}, "spec": volume})
        yield from_data(
            PersistentVolumeClaim, {"metadata": {"name": name, "namespace": "default"}, "spec": claim}
        )
        yield make_pod(
            name, cpu="100m", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
        )


def _place_all(objects: list[Object]) -> None:
    if len(trio.run(simulate, objects).placed) != sum(isinstance(obj, Pod) for obj in objects):
        raise RuntimeError("not every pod was placed")


def static_volumes(count: int = 500) -> Iterator[Row]:
    for kind, topology_key in _HOMES.items():
        once, tenfold = (
            partial(_place_all, [*_with_static_volumes(n, topology_key)]) for n in (count, 10 * count)
        )
        once_s, tenfold_s = min(cpu_s(once) for _ in range(2)), cpu_s(tenfold)
        yield (
            f"{count:,}, then {10 * count:,} {kind} static volumes, with as many claims and pods",
            f"{once_s:.2f} s, then {tenfold_s:.1f} s: {tenfold_s / once_s:.1f} times",
        )


def _without_and_with_images(node_count: int) -> tuple[list[Node], list[Node]]:
    """The nodes of the `production` shape, which list 50 images each."""
    nodes = list(make_stream("production", node_count=node_count, pod_count=1).nodes)
    return [replace(each, status=replace(each.status, images=())) for each in nodes], nodes


def _replicas(nodes: list[Node], count: int, *, placed: bool) -> list[Pod]:
    """Of ten apps in turn, whose images some of the nodes hold."""
    images, pods = [image.names[-1] for image in nodes[0].status.images[:10]], []
    for index in range(count):
        app = f"app-{index % len(images)}"
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
        pod = make_pod(
            f"{app}-{index}",
            cpu="100m",
            image=images[index % len(images)],
            labels={"app": app},
            node_name=node_name(index * len(nodes) // count) if placed else "",
            metadata={"ownerReferences": [owner]},
        )
        pods.append(pod)
    return pods


def drains() -> Iterator[Row]:
    bare, full = _without_and_with_images(1000)
    pods = _replicas(full, 3000, placed=True)
    bare_s, full_s = (cpu_s(partial(trio.run, drain_each, [*nodes, *pods])) for nodes in (bare, full))
    yield (
        "`drain --each` on 1,000 nodes of 3 pods, without and with 50 images a node",
        f"{bare_s:.1f} s and {full_s:.1f} s: {full_s / bare_s:.1f} times",
    )


def _annotate_and_place(snapshot: ClusterSnapshot, nodes: list[Node], pods: list[Pod]) -> None:
    for changed, pod in zip(nodes, pods, strict=False):
        snapshot.put(replace(changed, metadata=replace(changed.metadata, annotations={"seen": pod.name})))
        snapshot.schedule_pod_on_any_node_matching(pod)


def node_changes() -> Iterator[Row]:
    (bare, full), costs_us = _without_and_with_images(5000), []
    pods = _replicas(full, 1100, placed=False)
    for nodes in bare, full:
        _annotate_and_place(snapshot := ClusterSnapshot(nodes), nodes, pods[:100])
        costs_us.append(
            cpu_s(partial(_annotate_and_place, snapshot, nodes, pods[100:])) * 1e6 / len(pods[100:])
        )
    yield (
        "placing a pod after a node's annotation changes, on 5,000 nodes without and with 50 images each",
        f"{costs_us[0]:,.0f} µs and {costs_us[1]:,.0f} µs: {costs_us[1] / costs_us[0]:.1f} times",
    )
