import pytest

from hostler import ClusterSnapshot, PodInfo
from hostler.snapshot.placement import Placement
from hostler.testing import make_node, schedule
from tests.plugins.volumes.builders import LOCAL, claim, fits, reasons, user, volume


def gce(name="d", read_only=False):
    return {"gcePersistentDisk": {"pdName": name, "readOnly": read_only}}


def rbd(*monitors, **fields):
    return {"rbd": {"monitors": monitors, "image": "i", **fields}}


ONE_POD = ["ReadWriteOncePod"]
EBS = {"awsElasticBlockStore": {"volumeID": "v", "readOnly": True}}


@pytest.mark.parametrize(
    ("mounted", "wanted", "expected"),
    [
        pytest.param(gce(), gce(), "bc", id="two writers"),
        pytest.param(gce(), gce(read_only=True), "bc", id="a reader after a writer"),
        pytest.param(gce(read_only=True), gce(), "bc", id="a writer after a reader"),
        pytest.param(gce(read_only=True), gce(read_only=True), "abc", id="two readers"),
        pytest.param(gce(), gce("other"), "abc", id="another disk"),
        pytest.param(EBS, EBS, "bc", id="EBS has no sharing"),
        pytest.param(
            {"iscsi": {"iqn": "q", "lun": 0}}, {"iscsi": {"iqn": "q", "lun": 1}}, "bc", id="one target"
        ),
        pytest.param(rbd("m1", "m2"), rbd("m2", pool="rbd"), "bc", id="a monitor in common"),
        pytest.param(rbd("m1"), rbd("m2"), "abc", id="another Ceph cluster"),
    ],
)
def test_disks_named_directly(mounted, wanted, expected):
    assert fits("VolumeRestrictions", user(wanted), [user(mounted, name="old", node_name="a")]) == expected


@pytest.mark.parametrize(
    ("mode", "old", "expected"),
    [
        pytest.param("ReadWriteOncePod", {"node_name": "a"}, "", id="in use anywhere"),
        pytest.param("ReadWriteOnce", {"node_name": "a"}, "abc", id="other modes are not checked"),
        pytest.param("ReadWriteOncePod", {"node_name": "a", "namespace": "red"}, "abc", id="a namesake"),
        pytest.param("ReadWriteOncePod", {"node_name": "gone"}, "abc", id="by a pod whose node is gone"),
    ],
)
def test_claims_for_one_pod(mode, old, expected):
    objects = [claim(modes=[mode]), user("data", name="old", **old)]
    assert fits("VolumeRestrictions", user("data"), objects) == expected


def test_a_nominated_pod_does_not_hold_its_claim_yet():
    snapshot = ClusterSnapshot([make_node("a"), LOCAL, claim(modes=ONE_POD), volume(accessModes=ONE_POD)])
    snapshot.place(Placement(PodInfo(user("data", name="nominee")), "a", nominated=True))
    assert snapshot.schedule_pod_on_any_node_matching(user("data"), lambda node: True) == "a"


def test_a_missing_claim_is_named():
    assert reasons("VolumeRestrictions", user("data"), []) == [['persistentvolumeclaim "data" not found']] * 3


def test_preemption_takes_a_claim_for_one_pod_from_a_lesser_pod():
    storage = [LOCAL, claim(modes=ONE_POD), volume(accessModes=ONE_POD)]
    old, new = user("data", name="old", node_name="b"), user("data", priority=9)
    assert schedule([make_node("a"), make_node("b"), *storage, old, new])["default/pod"].node_name == "b"
