import anyio
import pytest
from msgspec.structs import replace

from hostler import EmbeddedCluster, Plugin, Profile, Scheduler, Status, Unavailable
from hostler.objects import ZONE_LABEL, ObjectMeta, Pod, PodGroup, PodGroupSpec, PriorityClass
from hostler.planning import simulate
from hostler.planning.explain import explain
from hostler.scheduling.groups import GroupFork
from hostler.testing import make_node, make_pod, schedule

HIGH = PriorityClass(ObjectMeta("high"), 100)


def gang(name, count, size=None, *, cpu=4, topology=None, **spec):
    annotations = {"hostler/gang": name, "hostler/gang-min-member": str(size or count)}
    annotations |= {"hostler/gang-topology-key": topology} if topology else {}
    return [make_pod(f"{name}-{i}", cpu=cpu, annotations=annotations, **spec) for i in range(count)]


def nodes(count, prefix="n", **fields):
    return [make_node(f"{prefix}{i}", **fields) for i in range(count)]


def placed(objects):
    return {key.removeprefix("default/"): d.node_name for key, d in schedule(objects).items() if d.node_name}


def bound(cluster):
    return sorted(pod.name for pod in cluster.objects(Pod) if pod.spec.node_name)


@pytest.mark.parametrize(
    ("members", "size", "room", "expected"),
    [
        pytest.param(3, 3, 3, 3, id="all fit"),
        pytest.param(3, 3, 2, 0, id="one too many"),
        pytest.param(4, 2, 3, 3, id="extra members go where there is room"),
        pytest.param(2, 3, 9, 0, id="too few members"),
    ],
)
def test_a_gang_is_placed_whole_or_not_at_all(members, size, room, expected):
    assert len(placed([*nodes(room), *gang("g", members, size)])) == expected


def test_a_waiting_gang_holds_nothing_and_says_why():
    decisions = schedule([*nodes(2), *gang("g", 3), make_pod("a", cpu=4), make_pod("b", cpu=4)])
    assert decisions["default/a"].node_name
    assert decisions["default/b"].node_name
    assert decisions["default/g-0"].message == (
        "gang default/g needs 3 pods and only 2 fit: 0/2 nodes are available: 2 Insufficient cpu."
    )


def test_a_pod_group_gives_the_size():
    pods = [make_pod(f"p{i}", cpu=4, labels={"scheduling.x-k8s.io/pod-group": "job"}) for i in range(3)]
    group = PodGroup(ObjectMeta("job", namespace="default"), PodGroupSpec(3))
    assert len(placed([*nodes(3), group, *pods])) == 3
    assert placed([*nodes(2), group, *pods]) == {}
    assert "neither a PodGroup nor" in schedule([*nodes(3), *pods])["default/p0"].message


@pytest.mark.parametrize(
    ("annotations", "complaint"),
    [
        ({"hostler/gang": "g", "hostler/gang-min-member": "two"}, "must be a whole number"),
        ({"hostler/gang": "g", "hostler/gang-min-member": "0"}, "must be a whole number"),
        ({"hostler/gang-min-member": "2"}, "no hostler/gang annotation"),
        ({"hostler/gang": "g", "hostler/gang-topologykey": "zone"}, "gang-topologykey is not hostler/gang,"),
    ],
)
def test_wrong_annotations_keep_the_pod_pending(annotations, complaint):
    assert complaint in schedule([make_node(), make_pod(annotations=annotations)])["default/pod"].message


def test_a_gang_named_in_a_label_is_not_taken_for_no_gang():
    [decision] = schedule([make_node(), make_pod(labels={"hostler/gang": "g"})]).values()
    assert "must be an annotation" in decision.message


def test_running_members_count_and_fix_the_domain():
    first, *rest = gang("g", 3, topology=ZONE_LABEL)
    running = replace(first, spec=replace(first.spec, node_name="b0"))
    result = placed([*nodes(2, "a", zone="a"), *nodes(5, "b", zone="b"), running, *rest])
    assert [node[0] for node in result.values()] == ["b", "b"]


def test_a_gang_takes_the_fullest_domain_that_holds_it():
    cluster = [*nodes(2, "a", zone="a"), *nodes(5, "b", zone="b"), *nodes(3, "c", zone="c")]
    assert set(placed([*cluster, *gang("g", 3, topology=ZONE_LABEL)]).values()) == {"c0", "c1", "c2"}
    assert placed([*cluster, *gang("g", 6, topology=ZONE_LABEL)]) == {}


@pytest.mark.parametrize(("members", "victims"), [(3, 2), (4, 0)])
async def test_a_gang_preempts_only_if_all_of_it_then_fits(members, victims):
    residents = [make_pod(f"low{i}", cpu=4, node_name=f"n{i}") for i in range(2)]
    result = await simulate([HIGH, *nodes(3), *residents, *gang("g", members, priority_class_name="high")])
    assert (len(result.preempted), len(result.placed)) == (victims, members if victims else 0)


async def test_of_two_interleaved_gangs_one_runs_and_then_the_other(autojump_clock):
    cluster = EmbeddedCluster(nodes(3))
    async with Scheduler(cluster, every_pod=True):
        for pair in zip(gang("a", 3), gang("b", 3), strict=True):
            for pod in pair:
                cluster.add([pod])
                await anyio.sleep(0.1)
        assert bound(cluster) == ["a-0", "a-1", "a-2"]
        for pod in gang("a", 3):
            assert not any(name.startswith("b") for name in bound(cluster))
            cluster.remove(pod)
            await anyio.sleep(0.1)
        assert bound(cluster) == ["b-0", "b-1", "b-2"]


async def test_a_member_whose_binding_fails_is_retried_while_the_others_stay(autojump_clock):
    failed = []

    class FailsOnce(Plugin):
        def pre_bind(self, pod, node_name):
            if pod.name == "g-1" and not failed:
                failed.append(node_name)
                return Status.error("not now")
            return None

    cluster = EmbeddedCluster([*nodes(3), *gang("g", 3)])
    async with Scheduler(cluster, [Profile.default().with_plugin(FailsOnce)], every_pod=True):
        await anyio.sleep(0.5)
        assert bound(cluster) == ["g-0", "g-2"]
        await anyio.sleep(1)
        assert bound(cluster) == ["g-0", "g-1", "g-2"]


class Stubborn(EmbeddedCluster):
    """It fails to delete the pod ``low1`` until `relents_at`."""

    relents_at, refusals = 20, 0

    async def delete(self, kind, key, **options):
        if key == "default/low1" and anyio.current_time() < self.relents_at:
            self.refusals += 1
            assert self.refusals < 10, "it is tried again without backoff"
            raise Unavailable("not now")
        await super().delete(kind, key, **options)


@pytest.mark.parametrize("members", [2, 3])
async def test_a_gang_with_a_failed_eviction_backs_off_whole_and_preempts_again(members, autojump_clock):
    residents = [make_pod(f"low{i}", cpu=2, node_name="n0") for i in range(2)]
    urgent = gang("g", members, size=2, cpu=2, priority_class_name="high")
    cluster = Stubborn([HIGH, *nodes(1), *residents, *urgent])
    async with Scheduler(cluster, every_pod=True):
        await anyio.sleep(19)
        assert bound(cluster)[-1:] == ["low1"]
        assert not any(name.startswith("g") for name in bound(cluster))
        await anyio.sleep(15)
        assert bound(cluster) == ["g-0", "g-1"]


def test_a_refused_reservation_undoes_the_whole_gang():
    reserved = set()

    class RefusesOne(Plugin):
        def reserve(self, pod, node_name):
            reserved.add(pod.name)
            return Status.unschedulable("no licence") if pod.name == "g-1" else None

        def unreserve(self, pod, node_name):
            reserved.discard(pod.name)

    decisions = schedule([*nodes(3), *gang("g", 3)], RefusesOne)
    assert {d.message for d in decisions.values()} == {"RefusesOne did not reserve: no licence"}
    assert not reserved


async def test_explain_answers_for_the_whole_gang():
    assert sorted(found.node for found in await explain([*nodes(3), *gang("g", 3)])) == ["n0", "n1", "n2"]
    [found] = await explain([*nodes(2), *gang("g", 3)], pods=["g-0"])
    assert (found.node, [node.feasible for node in found.nodes]) == (None, [True, True])
    assert found.message.startswith("gang default/g needs 3 pods and only 2 fit")


def racks(*used_cpus, priority=0):
    """A node of 8 CPUs in each."""
    for number, cpu in enumerate(used_cpus):
        yield make_node(f"n{number}", cpu=8, labels={"rack": f"r{number}"})
        yield make_pod(f"old-{number}", cpu=cpu, node_name=f"n{number}", priority=priority)


def test_racks_that_are_too_small_are_not_all_tried():
    tried = set()

    class Watch(Plugin):
        def filter(self, pod, node):
            tried.add(node.name)

    objects = [*racks(*[6] * 20, 4), *gang("g", 3, cpu=2, topology="rack")]
    decisions = schedule(objects, Profile.default().with_plugin(Watch))
    assert "needs 3 pods within one rack and only 2 fit" in decisions["default/g-0"].message
    assert len(tried) == 1


SHUNNED = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "g"}}}
LIMITS = {
    "anti-affinity": {
        "labels": {"app": "g"},
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [SHUNNED]}},
    },
    "host port": {"containers": [{"name": "c", "ports": [{"containerPort": 80, "hostPort": 80}]}]},
    "selector": {"node_selector": {"rack": "z"}},
    "taint": {},
}


@pytest.mark.parametrize("limit", LIMITS)
def test_racks_that_other_filters_rule_out_are_not_all_tried(limit, monkeypatch):
    tries, clear = [], GroupFork.clear
    monkeypatch.setattr(GroupFork, "clear", lambda self: tries.append(clear(self)))
    taints = ["x:NoSchedule"] * (limit == "taint")
    small = [make_node(f"n{n}", labels={"rack": f"r{n}"}, taints=taints) for n in range(20)]
    members = gang("g", 2, cpu=None, topology="rack", **LIMITS[limit])
    assert set(placed([*small, *nodes(2, "z", labels={"rack": "z"}), *members]).values()) <= {"z0", "z1"}
    assert len(tries) == 1


async def test_a_rack_that_preemption_can_clear_is_tried():
    objects = [*racks(*[6] * 20, priority=100), make_node("z", cpu=8, labels={"rack": "z"}), HIGH]
    objects += [make_pod("low", cpu=8, node_name="z")]
    objects += gang("g", 3, cpu=2, topology="rack", priority_class_name="high")
    result = await simulate(objects)
    assert [pod.spec.node_name for pod in result.cluster.objects(Pod) if "g-" in pod.name] == ["z"] * 3


async def test_room_in_a_rack_that_was_not_tried_wakes_the_gang(autojump_clock):
    cordoned = [make_node(f"c{n}", cpu=5, labels={"rack": f"c{n}"}, unschedulable=True) for n in range(4)]
    cluster = EmbeddedCluster([*cordoned, *racks(8), *gang("g", 3, cpu=2, topology="rack")])
    async with Scheduler(cluster, every_pod=True):
        await anyio.sleep(20)
        await cluster.delete(Pod, "default/old-0")
        await anyio.sleep(20)
    assert bound(cluster) == ["g-0", "g-1", "g-2"]
