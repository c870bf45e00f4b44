from random import Random

import pytest
from msgspec.structs import replace

from hostler import InputError, Plugin, Profile, Settings, SnapshotStore, Status
from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engines
from hostler.objects import Pod
from hostler.planning import simulate
from hostler.planning.explain import explain, explain_pod
from hostler.testing import make_node, make_pod, random_objects
from tests.planning.plans import DISK, document, read, storage_class


async def test_every_failing_filter_is_listed_and_the_message_counts_the_first():
    (found,) = await explain([make_node("a", cpu=1, taints=["gpu"]), make_pod(cpu=2)])
    assert [r.plugin for r in found.nodes[0].reasons] == ["TaintToleration", "NodeResourcesFit"]
    assert found.message.startswith("0/1 nodes are available: 1 node(s) had untolerated taint(s).")
    assert found.node is None


async def test_a_feasible_node_has_each_plugins_weighted_score():
    (found,) = await explain([make_node("a", cpu=2), make_node("b", cpu=8), make_pod(cpu=1, memory="4Gi")])
    a, b = found.nodes
    assert (a.scores["TaintToleration"], a.scores["NodeResourcesFit"]) == (300, (50 + 75) // 2)
    assert b.total == sum(b.scores.values()) > a.total
    assert (found.node, found.message, found.remedies) == ("b", None, [])


async def test_each_pod_is_judged_alone():
    found = await explain([make_node("a", cpu=2), make_pod("one", cpu=2), make_pod("two", cpu=2)])
    assert [each.node for each in found] == ["a", "a"]


async def test_a_nomination_holds_its_room_against_others_only():
    first = make_pod("first", cpu=3, status={"nominatedNodeName": "a"})
    own, other = await explain([make_node("a"), first, make_pod("other", cpu=3)])
    assert (own.node, other.node) == ("a", None)
    assert other.blockers[0].detail.endswith("most free is 1 of 4 on a, which holds room for default/first")


async def test_preemption_names_its_victims():
    objects = [make_node("a"), make_pod("old", cpu=4, node_name="a"), make_pod("new", cpu=4, priority=9)]
    (found,) = await explain(objects)
    assert (found.preemption.node, found.preemption.victims) == ("a", ["default/old"])


async def test_a_placed_pod_is_lifted_off_its_node_and_put_back():
    objects = [make_node("a"), make_pod("old", cpu=4, node_name="a"), make_pod("new", cpu=4)]
    old, new = await explain(objects, pods=["old", "default/new"])
    assert (old.current_node, old.node, new.current_node, new.node) == ("a", "a", None, None)


async def test_a_gated_pod_says_so_and_how_it_would_fare():
    (found,) = await explain([make_node("a"), make_pod(scheduling_gates=[{"name": "quota"}])])
    assert (found.gated, found.node, found.message) == (True, None, "waiting for scheduling gates: [quota]")
    assert found.nodes[0].feasible
    assert found.remedies[0].changes == ["remove spec.schedulingGates (quota)"]


async def test_with_no_nodes_it_says_so():
    (found,) = await explain([make_pod()])
    assert found.message == "no nodes available to schedule pods"


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("default/fronted", "there is no pod 'default/fronted'; did you mean 'default/frontend'?"),
        ("front", "did you mean 'default/frontend'?"),
        ("twin", "there are 2 pods called 'twin'; say which"),
        ("zzz", "there is no pod 'zzz'"),
    ],
)
async def test_a_wrong_name_is_bad_input(name, error):
    pods = [make_pod("frontend"), make_pod("twin"), make_pod("twin", namespace="other")]
    with pytest.raises(InputError) as caught:
        await explain(pods, pods=[name])
    assert error in str(caught.value)


class ByName(Plugin):
    def filter(self, pod, node):
        if pod.name == "bomb":
            raise ValueError("boom")
        return Status.unresolvable("not this one") if pod.name == "shunned" else None


async def test_a_plugin_may_tell_replicas_apart_and_its_error_fails_one_pod():
    pods = [make_pod(name) for name in ("fine", "bomb", "shunned", "last")]
    fine, bomb, shunned, last = await explain([make_node(), *pods], [Profile.default().with_plugin(ByName)])
    assert (fine.node, last.node, shunned.node) == ("node", "node", None)
    assert bomb.error
    assert "plugin ByName failed" in bomb.message
    assert ([b.detail for b in shunned.blockers], shunned.remedies) == (["not this one"], [])


async def test_replicas_share_the_work():
    one, two = await explain([make_node(), make_pod("one", cpu=9), make_pod("two", cpu=9)])
    assert two.pod == "default/two"
    assert one.remedies is two.remedies
    assert one.remedies


@pytest.mark.parametrize("seed", range(6))
async def test_it_leaves_the_snapshot_as_it_was_and_agrees_with_the_scheduler(seed):
    objects = (await simulate(random_objects(Random(seed), 6, 30))).cluster.objects()
    store, pods = SnapshotStore(objects), [obj for obj in objects if isinstance(obj, Pod)]
    engines = Engines([Profile.default()], store, AsyncDriver(), Settings())
    before = [(node.node, {pod.uid for pod in node.pods}) for node in store.nodes]
    found = [await explain_pod(engines, pod) for pod in pods]
    assert [(node.node, {pod.uid for pod in node.pods}) for node in store.nodes] == before
    assert store.fork_depth == 0
    assert not [each for each in found if each.error or (each.node and not each.current_node)]
    for each in found:
        ruled_out = {node.name for node in each.nodes if not node.feasible}
        assert {name for blocker in each.blockers for name in blocker.nodes} == ruled_out


async def test_the_node_it_names_is_where_the_pod_goes():
    nodes, pod = [make_node(f"n{i}") for i in range(20)], make_pod(cpu=1)
    for settings in (replace(Settings(), seed=seed) for seed in range(3)):
        (found,) = await explain([*nodes, pod], settings=settings)
        assert found.node == (await simulate([*nodes, pod], settings=settings)).placed[0].node


async def test_a_typed_claim_is_bound_first_as_a_controller_would_bind_it():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    claim = document("PersistentVolumeClaim", "data", spec=DISK)
    (found,) = await explain(
        read(make_node("a"), storage_class("Immediate"), claim, make_pod(volumes=volumes))
    )
    assert found.node == "a"
