import json
from random import Random

import pytest

from hostler import Settings
from hostler.manifests import loads
from hostler.planning import simulate
from hostler.testing import make_node, make_pod, random_objects
from tests.planning.plans import workload

SET = """
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 3
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: db, resources: {requests: {cpu: 3}}}]}
"""
OWNED = """
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: low}
spec:
  selector: {matchLabels: {app: low}}
  template:
    metadata: {labels: {app: low}}
    spec: {containers: [{name: low, image: low, resources: {requests: {cpu: 4}}}]}
"""


async def test_pods_go_by_priority_then_age_then_place_in_the_input():
    def made(day):
        return {"uid": f"uid-{day}", "creationTimestamp": f"2020-01-0{day}T00:00:00Z"}

    pods = [
        make_pod("z"),
        make_pod("a"),
        make_pod("young", metadata=made(2)),
        make_pod("old", metadata=made(1)),
        make_pod("urgent", priority=5),
        make_pod("there", node_name="node"),
    ]
    result = await simulate([make_node(), *pods])
    assert [each.pod.removeprefix("default/") for each in result.placed] == [
        "urgent",
        "old",
        "young",
        "z",
        "a",
    ]


async def test_a_set_stops_at_the_replica_that_does_not_fit():
    result = await simulate([make_node(), *loads(SET, "set", expand_stateful_sets=False).objects])
    assert [each.pod for each in result.placed] == ["default/db-0"]
    assert "Insufficient cpu" in result.pending[0].message
    assert (result.pending[1].pod, result.pending[1].message) == ("default/db-2", "waiting on default/db-1")


async def test_a_victim_with_a_controller_comes_back_pending():
    before = await simulate([make_node(), *loads(OWNED, "owned").objects])
    result = await simulate([*before.cluster.objects(), make_pod("high", cpu=4, priority=9)])
    assert [(p.pod, p.node, p.by) for p in result.preempted] == [
        (before.placed[0].pod, "node", "default/high")
    ]
    assert [each.pod for each in result.placed] == ["default/high"]
    assert [each.pod.rpartition("-")[0] for each in result.pending] == ["default/low"]


@pytest.mark.parametrize("seed", range(3))
async def test_the_same_input_and_seed_give_the_same_result(seed):
    one, two = [
        await simulate(random_objects(Random(seed), 6, 30), settings=Settings(seed=seed)) for _ in range(2)
    ]
    assert one.placed
    assert (one.placed, one.pending, one.preempted) == (two.placed, two.pending, two.preempted)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
async def test_a_victim_that_is_pinned_to_its_node_waits_for_it(kind):
    pinned = json.dumps(workload(kind, "pinned", 1, pod={"nodeName": "a"}))
    urgent = make_pod("urgent", cpu=4, priority=9, node_selector={"kubernetes.io/hostname": "a"})
    result = await simulate([make_node("a"), make_node("b"), *loads(pinned, "pinned").objects, urgent])
    assert ([each.pod for each in result.placed], len(result.preempted)) == (["default/urgent"], 1)
    [pending] = result.pending
    assert "pinned" in pending.pod
    assert "1 Insufficient cpu" in pending.message
