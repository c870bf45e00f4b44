import pytest

from hostler import ClusterSnapshot, InputError, NoNodePassed, Profile
from hostler.objects import SELECTED_NODE, ZONE_LABEL, PersistentVolume
from hostler.testing import make_node, schedule
from hostler_plugins.volumes.matching import NO_SPACE, NO_VOLUME, OUT_OF_REACH, VOLUME_GONE
from tests.plugins.verdicts import examine
from tests.plugins.volumes.builders import (
    LOCAL,
    MADE,
    NODES,
    TRACKED,
    bound,
    claim,
    csi_node,
    fits,
    pool,
    reasons,
    storage_class,
    user,
    volume,
    within,
)

MINE = {"namespace": "default", "name": "data"}
BY_NAME = {
    "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]
}
IN_ZONE_2 = [{"matchLabelExpressions": [{"key": ZONE_LABEL, "values": ["2"]}]}]
EPHEMERAL = {"ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "made"}}}}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param(bound(on="b"), "b", id="a bound volume's affinity"),
        pytest.param(bound(nodeAffinity={"required": BY_NAME}), "abc", id="of which fields are not read"),
        pytest.param([claim(), volume(on="ac")], "ac", id="a free volume"),
        pytest.param([claim(), volume(phase="")], "abc", id="as typed"),
        pytest.param([claim(), volume(phase="Released")], "", id="released"),
        pytest.param([claim(size="2Gi"), volume(on="a"), volume("big", "2Gi", "b")], "b", id="too small"),
        pytest.param([claim(), volume(storageClassName="other")], "", id="another class"),
        pytest.param([claim(modes=["ReadWriteMany"]), volume()], "", id="a mode that it lacks"),
        pytest.param([claim(), volume(volumeMode="Block")], "", id="a block device"),
        pytest.param([claim(volumeAttributesClassName="gold"), volume()], "", id="other attributes"),
        pytest.param(
            [
                claim(selector={"matchLabels": {"x": "y"}}),
                volume(on="a"),
                volume("x", on="b", labels={"x": "y"}),
            ],
            "b",
            id="a selector",
        ),
        pytest.param([claim(), volume(claimRef={**MINE, "name": "other"})], "", id="promised to another"),
        pytest.param(
            [claim(), volume(claimRef={**MINE, "uid": "old"})], "", id="promised to a former namesake"
        ),
        pytest.param(
            [claim(), volume(), volume("x", on="c", claimRef=MINE)], "c", id="a promise rules out others"
        ),
        pytest.param([claim(of="made")], "abc", id="one to be made"),
        pytest.param(
            [claim(of="zonal"), storage_class("zonal", "x", allowedTopologies=IN_ZONE_2)],
            "c",
            id="in a topology",
        ),
        pytest.param(
            [claim(of="made", metadata={"annotations": {SELECTED_NODE: "b"}})], "b", id="being made"
        ),
        pytest.param(
            [claim(of="made"), TRACKED, pool("a", capacity="1Gi"), pool("b", capacity="1G")],
            "a",
            id="capacity",
        ),
        pytest.param(
            [claim(of="made"), TRACKED, pool("a", capacity="1Ti", maximumVolumeSize="1G")],
            "",
            id="largest size",
        ),
        pytest.param(
            [claim(of="made"), TRACKED, volume(on="b", storageClassName="made")],
            "b",
            id="which a free one skips",
        ),
    ],
)
def test_one_claim(objects, expected):
    assert fits("VolumeBinding", user("data"), [LOCAL, MADE, *objects]) == expected


@pytest.mark.parametrize(
    ("volumes", "expected"),
    [
        pytest.param([volume(size="5Gi")], "", id="one volume is not two"),
        pytest.param([volume(size="5Gi"), volume("x", on="a")], "a", id="a local and a shared one"),
        pytest.param([volume(size="5Gi", on="ab"), volume("x", "5Gi", on="bc")], "b", id="where two overlap"),
        pytest.param([volume("x", "5Gi"), volume("y")], "abc", id="the small claim leaves the large volume"),
    ],
)
def test_two_claims(volumes, expected):
    objects = [LOCAL, claim("large", "5Gi"), claim("small"), *volumes]
    assert fits("VolumeBinding", user("large", "small"), objects) == expected


@pytest.mark.parametrize("fields", [{}, {"claimRef": {"namespace": "default", "name": "data"}}])
def test_a_claim_listed_twice_must_find_room_twice(fields):
    objects = [LOCAL, claim(), volume(**fields), volume("spare", on="b")]
    assert fits("VolumeBinding", user("data", "data"), objects) == "b"


def test_a_node_has_a_reason_for_bound_claims_and_one_for_the_first_waiting_claim():
    objects = [LOCAL, MADE, TRACKED, *bound(on="ab"), claim("x"), volume(on="a"), claim("y", "2Gi", "made")]
    expected = [[NO_SPACE], [NO_VOLUME], [NO_VOLUME, OUT_OF_REACH]]
    assert reasons("VolumeBinding", user("data", "y", "x"), objects) == [
        [s.message for s in e] for e in expected
    ]


@pytest.mark.parametrize(
    "fields",
    [{"labels": {ZONE_LABEL: "2"}}, {"nodeAffinity": within(ZONE_LABEL, "2")}],
    ids=["label", "affinity"],
)
def test_a_migrated_node_is_held_to_the_zone_label_of_the_driver(fields):
    nodes = [
        make_node(name, zone="2", labels={"topology.gke.io/zone": zone}) for name, zone in ("a1", "b2", "c1")
    ]
    migrated = [csi_node(name, migrated="kubernetes.io/gce-pd") for name in "ab"]
    disk = bound(gcePersistentDisk={"pdName": "d"}, **fields)
    assert fits("VolumeBinding", user("data"), [*migrated, *disk], nodes) == "bc"


@pytest.mark.parametrize(
    ("source", "objects", "expected"),
    [
        ("data", [], 'persistentvolumeclaim "data" not found'),
        ("data", bound()[:1], VOLUME_GONE.message),
        ("data", [claim(volumeName="pv"), LOCAL], "pod has unbound immediate PersistentVolumeClaims"),
        (
            "data",
            [claim(metadata={"deletionTimestamp": "2025"})],
            'persistentvolumeclaim "data" is being deleted',
        ),
        (
            "data",
            [claim(volumeName="pv", status={"phase": "Lost"})],
            'persistentvolumeclaim "data" bound to non-existent persistentvolume "pv"',
        ),
        (
            EPHEMERAL,
            [],
            'waiting for ephemeral volume controller to create the persistentvolumeclaim "pod-v0"',
        ),
        (
            EPHEMERAL,
            [claim("pod-v0")],
            "PVC default/pod-v0 was not created for pod default/pod (pod is not owner)",
        ),
    ],
)
def test_claims_that_rule_out_every_node(source, objects, expected):
    assert reasons("VolumeBinding", user(source), objects) == [[expected]] * 3


def test_a_missing_class_is_named_after_the_usual_message():
    assert schedule([*NODES, claim(of="fast"), user("data")])["default/pod"].message == (
        "0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims. "
        "preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling. "
        'Claim default/data names StorageClass "fast", which does not exist.'
    )


def test_a_fork_holds_the_smallest_volume_and_a_revert_frees_it():
    claims = [claim(name) for name in "xyz"]
    snapshot = ClusterSnapshot([*NODES, LOCAL, volume("big", "9Gi"), volume("small", on="a"), *claims])
    with snapshot.forked():
        snapshot.schedule_pod(user("x", name="x"), "a")
        assert snapshot.get(PersistentVolume, "small").spec.claim_ref.name == "x"
        snapshot.schedule_pod(user("y", name="y"), "a")
        with pytest.raises(NoNodePassed, match="didn't find available persistent volumes"):
            snapshot.schedule_pod_on_any_node_matching(user("z", name="z"))
    snapshot.schedule_pod(user("z", name="z"), "a")
    assert snapshot.get(PersistentVolume, "small").spec.claim_ref.name == "z"


@pytest.mark.parametrize(
    ("before", "change"),
    [
        pytest.param([volume(on="d")], make_node("d"), id="a node comes"),
        pytest.param([volume(on="d")], volume("new"), id="a volume comes"),
        pytest.param([volume(size="1M")], volume(), id="a volume grows"),
        pytest.param([pool("d", capacity="1Gi")], make_node("d"), id="a pool's node comes"),
        pytest.param([pool("a", capacity="1M")], pool("a", capacity="1Gi"), id="a pool grows"),
        pytest.param([pool("a", capacity="1M")], pool("b", capacity="1Gi"), id="a pool comes"),
    ],
)
def test_answers_follow_the_cluster(before, change):
    wanted = claim(of="local" if isinstance(before[0], PersistentVolume) else "made")
    snapshot = ClusterSnapshot([*NODES, LOCAL, MADE, TRACKED, wanted, *before])
    with pytest.raises(NoNodePassed):
        snapshot.schedule_pod_on_any_node_matching(user("data"))
    snapshot.put(change)
    assert snapshot.schedule_pod_on_any_node_matching(user("data"))


RISING = {"shape": [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]}


def test_a_shape_scores_the_share_of_a_volume_or_pool_that_is_used():
    volumes = [
        volume("x", "2Gi", "a", storageClassName="made"),
        volume("y", "4Gi", "b", storageClassName="made"),
    ]
    objects = [*NODES, MADE, TRACKED, claim(of="made"), *volumes, pool("c", capacity="10Gi")]
    assert examine("VolumeBinding", user("data"), objects, RISING)[1] == [50, 25, 10]
    assert examine("VolumeBinding", user("data"), objects)[1] is None


def test_a_shape_must_rise_in_utilization():
    with pytest.raises(InputError, match="must rise"):
        Profile().with_plugin("VolumeBinding", {"shape": RISING["shape"][::-1]})
