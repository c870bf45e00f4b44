import pytest

from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.errors import Refused
from hostler.errors import InputError
from hostler.objects import ObjectMeta, Pod, PriorityClass
from hostler.testing import make_pod

GOLD = PriorityClass(ObjectMeta("gold"), 50)


async def test_a_policy_counts_anywhere_in_its_batch_and_until_it_is_removed():
    cluster = EmbeddedCluster([make_pod(priority_class_name="gold"), GOLD])
    assert cluster.objects(Pod)[0].spec.priority == 50
    cluster.remove(GOLD)
    with pytest.raises(Refused, match="gold"):
        await cluster.create(make_pod("late", priority_class_name="gold"))


def test_a_batch_with_a_bad_object_leaves_no_trace():
    cluster = EmbeddedCluster()
    with pytest.raises(InputError, match=r"metadata\.name"):
        cluster.add([GOLD, make_pod("good"), make_pod("Not Good")])
    assert cluster.objects() == []
    with pytest.raises(InputError, match="gold"):
        cluster.add([make_pod(priority_class_name="gold")])


async def test_a_stored_pod_stands_for_classes_that_the_dump_lacks():
    classes = {"priority_class_name": "gold", "runtime_class_name": "vm"}
    stored = make_pod("stored", metadata={"uid": "u"}, priority=50, overhead={"cpu": 1}, **classes)
    new = await EmbeddedCluster([stored]).create(make_pod(**classes))
    assert (new.spec.priority, new.spec.overhead) == (50, stored.spec.overhead)


def test_a_pod_that_has_only_been_given_a_uid_still_gets_a_time_and_starts():
    (pod,) = EmbeddedCluster([make_pod(metadata={"uid": "u"}, node_name="a")]).objects()
    assert (pod.metadata.uid, bool(pod.metadata.creation_timestamp), pod.ready) == ("u", True, True)
