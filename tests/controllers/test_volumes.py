import pytest
from msgspec.structs import replace

from hostler.controllers import settle
from hostler.manifests import loads
from hostler.objects import (
    HOSTNAME_LABEL,
    ZONE_LABEL,
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    StorageStatus,
    from_data,
    to_document,
    to_json,
)
from hostler.testing import make_node
from tests.controllers.stage import Stage


def claim(name="data", size="5Gi", **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": "disk", **spec}
    resources = {"requests": {"storage": size}}
    return from_data(
        PersistentVolumeClaim, {"metadata": {"name": name}, "spec": {**spec, "resources": resources}}
    )


def volume(name, size="5Gi", labels=None, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": "disk", "hostPath": {"path": "/d"}, **spec}
    metadata = {"name": name, "labels": labels}
    return from_data(
        PersistentVolume, {"metadata": metadata, "spec": {**spec, "capacity": {"storage": size}}}
    )


def disk(provisioner="csi.example.com", **fields):
    return from_data(StorageClass, {"metadata": {"name": "disk"}, "provisioner": provisioner, **fields})


def bindings(objects):
    """Each claim's volume, "new" for a provisioned one, after checking that both sides agree."""
    volumes = {obj.name: obj for obj in objects if isinstance(obj, PersistentVolume)}
    names = []
    for each in (obj for obj in objects if isinstance(obj, PersistentVolumeClaim)):
        if each.status.phase != "Bound":
            names.append(None)
            continue
        bound = volumes[each.spec.volume_name]
        assert (bound.spec.claim_ref.uid, bound.status.phase) == (each.metadata.uid, "Bound")
        assert "pv.kubernetes.io/bind-completed" in each.metadata.annotations
        names.append("new" if bound.spec.csi else bound.name)
    return names


WAITS = {"volumeBindingMode": "WaitForFirstConsumer"}
FOR_DATA = {"claimRef": {"namespace": "default", "name": "data"}}
CASES = {
    "smallest that fits": (
        [claim(), volume("big", "9Gi"), volume("small", "1Gi"), volume("fit", "6Gi")],
        ["fit"],
    ),
    "one claim a volume": ([claim("a"), claim("b"), volume("v")], ["v", None]),
    "static before new": ([claim("a"), claim("b"), volume("v"), disk()], ["v", "new"]),
    "missing class": ([claim()], [None]),
    "no provisioner": ([claim(), disk("kubernetes.io/no-provisioner")], [None]),
    "other class": ([claim(), volume("v", storageClassName="other")], [None]),
    "access mode": ([claim(accessModes=["ReadWriteMany"]), volume("v")], [None]),
    "volume mode": ([claim(volumeMode="Block"), volume("v")], [None]),
    "selector": (
        [claim(selector={"matchLabels": {"a": "b"}}), volume("u"), volume("v", labels={"a": "b"})],
        ["v"],
    ),
    "no provisioning for a selector": ([claim(selector={"matchLabels": {"a": "b"}}), disk()], [None]),
    "named volume": ([claim("a"), claim("b", volumeName="v"), volume("v")], [None, "v"]),
    "named volume is absent": ([claim(volumeName="v"), disk()], [None]),
    "promised volume": ([claim("a"), claim(), volume("v", **FOR_DATA)], [None, "v"]),
    "waits for a consumer": ([claim(), volume("v"), disk(**WAITS)], [None]),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
async def test_the_controller_and_settle_bind_alike(nursery, objects, expected):
    stage = await Stage(objects).start(nursery)
    assert (bindings(stage.objects()), stage.controllers.failures()) == (expected, {})
    read = loads(b"\n---\n".join(to_json(to_document(obj)) for obj in objects), "typed").objects
    assert bindings(settle(read)) == expected


def test_settle_leaves_a_dumped_claim():
    objects = [replace(claim(), status=StorageStatus("Pending")), disk()]
    assert settle(objects) == objects


async def test_a_binding_that_a_scheduler_starts_is_completed(nursery):
    stage = await Stage([claim(), volume("v"), disk(**WAITS)]).start(nursery)
    assert stage.named(PersistentVolume)["v"].status.phase == "Available"
    await stage.change(PersistentVolume, "v", {"spec": FOR_DATA})
    assert bindings(stage.objects()) == ["v"]


def driver(*keys):
    drivers = [{"name": "csi.example.com", "nodeID": "a", "topologyKeys": list(keys)}]
    return from_data(CSINode, {"metadata": {"name": "a"}, "spec": {"drivers": drivers}})


RACKS = {"allowedTopologies": [{"matchLabelExpressions": [{"key": "rack", "values": ["1", "2"]}]}]}


@pytest.mark.parametrize(
    ("objects", "reach"),
    [
        pytest.param([make_node("a", zone="z"), disk(**WAITS)], {ZONE_LABEL: ("z",)}, id="zone"),
        pytest.param([make_node("a"), disk(**WAITS)], {HOSTNAME_LABEL: ("a",)}, id="no zone"),
        pytest.param(
            [make_node("a", labels={"rack": "2"}), disk(**WAITS, **RACKS)], {"rack": ("2",)}, id="class"
        ),
        pytest.param(
            [make_node("a", labels={"row": "7"}), disk(**WAITS), driver("row")], {"row": ("7",)}, id="csi"
        ),
        pytest.param([make_node("a", zone="z"), disk(**WAITS), driver()], {}, id="driver without topology"),
        pytest.param([disk(**RACKS)], {"rack": ("1", "2")}, id="immediate"),
    ],
)
async def test_where_a_new_volume_can_be_reached(nursery, objects, reach):
    stage = await Stage([claim(), *objects]).start(nursery)
    selected = {"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "a"}}}
    await stage.change(PersistentVolumeClaim, "data", selected)
    assert bindings(stage.objects()) == ["new"]
    required = stage.objects(PersistentVolume)[0].spec.node_affinity.required
    terms = required.node_selector_terms if required else ()
    assert {each.key: each.values for term in terms for each in term.match_expressions} == reach


async def test_a_deleted_claim_takes_a_provisioned_volume_along_and_releases_a_static_one(nursery):
    stage = await Stage([claim("a"), claim("b"), volume("v"), disk()]).start(nursery)
    for each in stage.objects(PersistentVolumeClaim):
        stage.remove(each)
    await stage.settled()
    assert [(each.name, each.status.phase) for each in stage.objects(PersistentVolume)] == [("v", "Released")]


def test_an_in_tree_provisioner_makes_volumes_of_its_csi_driver():
    assert settle([claim(), disk("kubernetes.io/aws-ebs")])[-1].spec.csi.driver == "ebs.csi.aws.com"
