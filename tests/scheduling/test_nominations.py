"""A preemptor's nomination drops those of lower priority on its node."""

import anyio
import pytest

from hostler import EmbeddedCluster, PodInfo, Scheduler, SnapshotStore
from hostler.objects import HOSTNAME_LABEL, Pod
from hostler.scheduling.nominations import nominate
from hostler.testing import make_node, make_pod

GANG = {"hostler/gang": "g", "hostler/gang-min-member": "2"}


def pod(name, priority, cpu=4, on=None, **fields):
    selector = {HOSTNAME_LABEL: on} if on else {}
    return make_pod(
        name, cpu=cpu, priority=priority, node_selector=selector, metadata={"uid": name}, **fields
    )


def nominations(cluster):
    pods = cluster.objects(Pod)
    return {each.name: node for each in pods if (node := each.status.nominated_node_name)}


@pytest.mark.parametrize(
    ("priority", "node", "kept"),
    [
        pytest.param(9, "a", False, id="lower"),
        pytest.param(10, "a", True, id="equal"),
        pytest.param(11, "a", True, id="higher"),
        pytest.param(9, "b", True, id="lower, on another node"),
    ],
)
def test_which_nominations_are_dropped(priority, node, kept):
    store, others = SnapshotStore([make_node("a"), make_node("b")]), ["first", "second"]
    for name in others:
        nominate(store, PodInfo(pod(name, priority, cpu=1)), node, 1, ())
    nominate(store, PodInfo(pod("preemptor", 10)), "a", 2, ())
    assert {each.pod.name for each in store.nominations} == {"preemptor", *(others if kept else ())}


@pytest.mark.parametrize(
    ("preemptors", "expected"),
    [
        pytest.param([pod("high", 10, on="a")], {"high": "a"}, id="one pod"),
        pytest.param(
            [pod(f"g{i}", 10, 2, "a", annotations=GANG) for i in range(2)],
            {"g0": "a", "g1": "a"},
            id="a gang",
        ),
        pytest.param(
            [pod("g0", 10, 2, "a", annotations=GANG), pod("g1", 10, 4, "b", annotations=GANG)],
            {"g0": "a", "g1": "b"},
            id="a gang's member that has no victim of its own",
        ),
    ],
)
async def test_a_preemptor_takes_the_nomination_of_a_lower_priority(preemptors, expected, autojump_clock):
    victims = [pod("x", 0, 2, node_name="a"), pod("y", 0, 4, node_name="b")]
    cluster = EmbeddedCluster([make_node("a"), make_node("b"), *victims], instant_pods=False)
    async with Scheduler(cluster, every_pod=True):
        cluster.add([pod("middle", 5, on="a")])
        await anyio.sleep(1)
        assert nominations(cluster) == {"middle": "a"}
        cluster.add(preemptors)
        await anyio.sleep(30)  # the victims are still terminating, and every backoff is over
        assert nominations(cluster) == expected
