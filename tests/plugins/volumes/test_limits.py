import pytest

from hostler import ClusterSnapshot, FilterFailed
from hostler.objects import VolumeAttachment, from_data
from hostler.testing import check_plugin
from hostler_plugins.volumes import NodeVolumeLimits
from tests.plugins.volumes.builders import MADE, NODES, bound, claim, csi_node, fits, storage_class, user

PORTWORX = "kubernetes.io/portworx-volume"
LIMITS = dict.fromkeys(["disk.test", "ebs.csi.aws.com", "pd.csi.storage.gke.io", "pxd.portworx.com"], 1)
LIMITED = [csi_node("a", LIMITS), csi_node("b", LIMITS, migrated=PORTWORX)]


def disk(name, handle=None, driver="disk.test"):
    return bound(name, csi={"driver": driver, "volumeHandle": handle or name})


def attached(name):
    spec = {"attacher": "disk.test", "nodeName": "a", "source": {"persistentVolumeName": f"pv-{name}"}}
    return from_data(VolumeAttachment, {"metadata": {"name": name}, "spec": spec})


def resident(source):
    return user(source, name="old", node_name="a")


def ebs(volume_id):
    return {"awsElasticBlockStore": {"volumeID": volume_id}}


GCE = {"gcePersistentDisk": {"pdName": "d"}}
CASES = [
    pytest.param(["x"], disk("x"), "abc", id="up to the limit"),
    pytest.param(["x", "y"], [*disk("x"), *disk("y")], "c", id="past it"),
    pytest.param(["x", "y"], [*disk("x"), *disk("y", driver="other")], "abc", id="each driver apart"),
    pytest.param(["x"], [*disk("x"), *disk("y"), resident("y")], "bc", id="with those of other pods"),
    pytest.param(["x"], [*disk("x"), resident("x")], "abc", id="a shared volume counts once"),
    pytest.param(["x"], [*disk("x"), *disk("y", "x"), resident("y")], "abc", id="by its handle"),
    pytest.param(
        ["x"], [MADE, claim("x", of="made"), *disk("y"), resident("y")], "bc", id="one yet to be made"
    ),
    pytest.param(["x"], [*disk("x"), *disk("y"), attached("y")], "bc", id="one not yet detached"),
    pytest.param(["x"], [*disk("x"), attached("x")], "bc", id="even if it is the pod's own"),
    pytest.param([ebs("v1")], [resident(ebs("v2"))], "bc", id="in-tree disks count for their driver"),
    pytest.param([ebs("v1")], [resident(ebs("aws://z/v1"))], "abc", id="under either form of name"),
    pytest.param(["x"], [*bound("x", **GCE), resident(GCE)], "abc", id="a GCE disk, with no zone"),
    pytest.param(
        ["x"],
        [*bound("x", labels={"topology.kubernetes.io/zone": "r-a"}, **GCE), resident(GCE)],
        "bc",
        id="its zone is part of its name",
    ),
    pytest.param(
        ["x", "y"],
        [storage_class("old", "kubernetes.io/aws-ebs"), claim("x", of="old"), claim("y", of="old")],
        "c",
        id="an in-tree provisioner",
    ),
    pytest.param([{"portworxVolume": {"volumeID": v}} for v in "12"], [], "ac", id="Portworx once migrated"),
]


@pytest.mark.parametrize(("sources", "objects", "expected"), CASES)
def test_what_counts(sources, objects, expected):
    assert fits("NodeVolumeLimits", user(*sources), [*LIMITED, *objects]) == expected


def test_counts_follow_every_object_that_they_rest_on():
    snapshot = ClusterSnapshot([*NODES, *LIMITED, MADE, *disk("x"), claim("y", of="made"), resident("y")])

    def has_room():
        try:
            snapshot.check_predicates(user("x"), "a")
        except FilterFailed:
            return False
        return True

    assert not has_room()
    for change in (
        lambda: snapshot.delete(MADE),
        lambda: snapshot.delete(resident("y")),
        lambda: snapshot.put(csi_node("a", {"disk.test": 2})),
        lambda: [snapshot.put(obj) for obj in disk("y", driver="other")],
    ):
        with snapshot.forked():
            change()
            assert has_room()
        assert not has_room()


def test_both_forms_agree_as_the_cluster_changes():
    storage = [*LIMITED, MADE, *disk("x"), *disk("y"), claim("z", of="made"), attached("y")]
    pods = [user(*names, name=names) for names in ("x", "y", "z", "xz")]
    check_plugin(NodeVolumeLimits, [*NODES, *storage, *pods])
