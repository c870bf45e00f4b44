import pytest

from hostler.objects import ZONE_LABEL
from hostler.testing import make_node
from tests.plugins.volumes.builders import LOCAL, NODES, bound, claim, fits, reasons, storage_class, user

OLD_ZONE, REGION = "failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/region"


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        pytest.param({}, "abcde", id="no labels"),
        pytest.param({ZONE_LABEL: "1"}, "abd", id="a node with no zone labels at all passes"),
        pytest.param({ZONE_LABEL: "2__3"}, "cd", id="several zones"),
        pytest.param({OLD_ZONE: "2"}, "cde", id="the old label falls back on the new"),
        pytest.param({REGION: "r"}, "d", id="a label that zoned nodes lack"),
        pytest.param({ZONE_LABEL: "1__"}, "abcde", id="a malformed list is ignored"),
    ],
)
def test_the_labels_of_a_bound_volume(labels, expected):
    nodes = [*NODES, make_node("d"), make_node("e", labels={OLD_ZONE: "2"})]
    assert fits("VolumeZone", user("data"), bound(labels=labels), nodes) == expected


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([claim(), LOCAL], []),
        ([claim(of="")], ["PersistentVolumeClaim had no pv name and storageClass name"]),
        ([claim()], ['storageclass.storage.k8s.io "local" not found']),
        ([claim(), storage_class(volumeBindingMode="Immediate")], ["PersistentVolume had no name"]),
        (bound()[:1], ['persistentvolume "pv-data" not found']),
    ],
)
def test_a_claim_without_a_volume(objects, expected):
    assert reasons("VolumeZone", user("data"), objects) == [expected] * 3
