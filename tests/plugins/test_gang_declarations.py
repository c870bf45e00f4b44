import anyio
import pytest
from msgspec.structs import replace

from hostler import EmbeddedCluster, Profile, Scheduler
from hostler.load.mix import make_mix
from hostler.manifests import loads
from hostler.objects import OwnerReference, PodStatus, to_json
from hostler.objects.gang_membership import gang_of
from hostler.planning import capacity
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore
from hostler.testing import make_node, make_pod, schedule
from hostler_plugins.gangs import declarations
from hostler_plugins.gangs.declarations import Rules, rules_of
from tests.plugins.test_gangs import bound, gang, nodes, placed

NATIVE = {"spec": {"schedulingGroup": {"podGroupName": "g"}}}
OF_THREE = {"schedulingPolicy": {"gang": {"minCount": 3}}}
KUEUE = {
    "labels": {"kueue.x-k8s.io/pod-group-name": "g"},
    "annotations": {"kueue.x-k8s.io/pod-group-total-count": "3"},
}
FORMS = {
    "scheduling.k8s.io/v1alpha2": (OF_THREE, NATIVE),
    "scheduling.k8s.io/v1alpha3": (OF_THREE, NATIVE),
    "scheduling.k8s.io/v1beta1": (OF_THREE, NATIVE),
    "scheduling.x-k8s.io/v1alpha1": ({"minMember": 3}, {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}),
    "scheduling.sigs.k8s.io/v1alpha1": (
        {"minMember": 3},
        {"labels": {"pod-group.scheduling.sigs.k8s.io": "g"}},
    ),
    "scheduling.volcano.sh/v1beta1": (
        {"minMember": 3},
        {"annotations": {"scheduling.k8s.io/group-name": "g"}},
    ),
    "scheduling.run.ai/v2alpha2": ({"minMember": 3}, {"annotations": {"pod-group-name": "g"}}),
    "kueue": (None, KUEUE),
}
every_form = pytest.mark.parametrize("version", FORMS)


def declared(version, group=(), marks=None, warning=""):
    """A PodGroup, unless `group` is None, and three pods that each fill a node."""
    group, marks = FORMS[version][0] if group == () else group, dict(marks or FORMS[version][1])
    spec = {"containers": [{"name": "c", "image": "i", "resources": {"requests": {"cpu": 4}}}]}
    spec |= marks.pop("spec", {})
    documents = [{"kind": "Pod", "metadata": {"name": f"p{i}", **marks}, "spec": spec} for i in range(3)]
    if group is not None:
        documents.append(
            {"apiVersion": version, "kind": "PodGroup", "metadata": {"name": "g"}, "spec": group}
        )
    loaded = loads(to_json(documents), "gang.json")
    assert [warning in each for each in loaded.warnings] == [True] * bool(warning)
    return loaded.objects


def succeeded(pod, **metadata):
    pod = replace(pod, metadata=replace(pod.metadata, **metadata))
    return replace(pod, spec=replace(pod.spec, node_name="n0"), status=PodStatus("Succeeded"))


@every_form
def test_each_form_is_all_or_nothing(version):
    assert placed([*nodes(2), *declared(version)]) == {}
    assert len(placed([*nodes(3), *declared(version)])) == 3


@every_form
async def test_each_copy_is_a_gang_of_its_own(version):
    assert (await capacity(nodes(8), declared(version))).copies == 2


@every_form
def test_each_round_of_a_mix_is_a_gang_of_its_own(version):
    steps = list(make_mix(declared(version), node_count=1, pod_count=6).steps())
    names = {gang_of(step.pod).name for step in steps}
    assert len(names) == 2
    assert {obj.name for step in steps for obj in step.added} == (set() if version == "kueue" else names)


@pytest.mark.parametrize("version", [each for each in FORMS if each != "kueue"])
def test_pods_wait_for_their_pod_group(version):
    decision = schedule([*nodes(3), *declared(version, None)])["default/p0"]
    assert (decision.node_name, "PodGroup" in decision.message) == ("", True)


def test_a_pod_group_of_another_api_does_not_count():
    other = declared("scheduling.run.ai/v2alpha2")[-1]
    assert placed([*nodes(3), other, *declared("scheduling.volcano.sh/v1beta1", None)]) == {}


@pytest.mark.parametrize(
    ("version", "group", "marks"),
    [
        pytest.param("scheduling.k8s.io/v1beta1", {"schedulingPolicy": {"basic": {}}}, None, id="basic"),
        pytest.param(
            "scheduling.volcano.sh/v1beta1",
            None,
            {
                "annotations": {
                    "scheduling.k8s.io/group-name": "podgroup-0a1b2c3d-0000-4000-8000-0123456789ab"
                }
            },
            id="Volcano's group for pods that name none",
        ),
        pytest.param(
            "kueue",
            None,
            KUEUE
            | {"annotations": KUEUE["annotations"] | {"kueue.x-k8s.io/pod-group-fast-admission": "true"}},
            id="fast admission",
        ),
    ],
)
def test_some_groups_are_no_gangs(version, group, marks):
    assert len(placed([*nodes(2), *declared(version, group, marks)])) == 2


@pytest.mark.parametrize(
    ("version", "fields", "expected"),
    [
        ("scheduling.k8s.io/v1alpha2", {"disruptionMode": "PodGroup"}, Rules(3, True)),
        ("scheduling.k8s.io/v1alpha2", {"disruptionMode": "Pod"}, Rules(3)),
        ("scheduling.k8s.io/v1beta1", {"disruptionMode": {"all": {}}}, Rules(3, True)),
        (
            "scheduling.k8s.io/v1beta1",
            {"schedulingConstraints": {"topology": [{"key": "rack"}]}},
            Rules(3, topology_keys=("rack",)),
        ),
        (
            "scheduling.run.ai/v2alpha2",
            {"topologyConstraint": {"requiredTopologyLevel": "block", "preferredTopologyLevel": "rack"}},
            Rules(3, topology_keys=("block",), preferred_keys=("rack",)),
        ),
    ],
)
def test_a_pod_group_gives_the_rules(version, fields, expected):
    objects = declared(version, FORMS[version][0] | fields)
    assert rules_of(SnapshotStore(objects).view, "default/g", [PodInfo(objects[0])]) == expected


def test_a_profile_without_gangs_refuses_a_scheduling_group():
    objects = [*nodes(3), *declared("scheduling.k8s.io/v1beta1")]
    assert (
        "needs the Gangs plugin"
        in schedule(objects, Profile.default().without("Gangs"))["default/p0"].message
    )


@pytest.mark.parametrize("annotation", ["gpu-fraction", "gpu-memory"])
def test_a_pod_that_asks_for_part_of_a_gpu_is_not_placed_without_one(annotation):
    decision = schedule([make_node(), make_pod(annotations={annotation: "1"})])["default/pod"]
    assert (decision.node_name, annotation in decision.message) == ("", True)


def test_members_that_have_succeeded_count():
    first, second, third = gang("g", 3)
    assert len(placed([*nodes(2), succeeded(first), second, third])) == 2
    assert placed([*nodes(2), replace(succeeded(first), status=PodStatus("Failed")), second, third]) == {}


@pytest.mark.parametrize(("run", "expected"), [("this", 1), ("earlier", 0)])
def test_an_earlier_run_under_the_same_name_does_not_count(run, expected):
    def owned(pod, job):
        owner = OwnerReference("Job", job, uid=job, controller=True)
        return replace(pod, metadata=replace(pod.metadata, owner_references=(owner,)))

    *done, last = gang("g", 3, 2)
    store = SnapshotStore(succeeded(owned(pod, run)) for pod in done)
    assert declarations.succeeded(store.view, "default/g", [PodInfo(owned(last, "this"))]) == 2 * expected


def test_a_revert_restores_the_members_that_have_succeeded():
    first, second = map(succeeded, gang("g", 2))
    store = SnapshotStore([first])
    with store.forked():
        store.put(second)
        store.put(succeeded(first, deletion_timestamp="2026-01-01T00:00:00Z"))
        assert list(store.view.succeeded_members("default/g")) == [second]
    assert list(store.view.succeeded_members("default/g")) == [first]


async def test_a_gang_wakes_when_a_member_is_seen_to_have_succeeded(autojump_clock):
    first, *others = gang("g", 3)
    cluster = EmbeddedCluster([*nodes(2), *others])
    async with Scheduler(cluster, every_pod=True):
        await anyio.sleep(1)
        assert bound(cluster) == []
        cluster.add([succeeded(first)])
        await anyio.sleep(15)
    assert bound(cluster) == ["g-0", "g-1", "g-2"]


VOLCANO, FORMER = "scheduling.volcano.sh/v1beta1", "pod-group.scheduling.sigs.k8s.io"


def test_labels_alone_declare_a_gang():
    pods = declared("kueue", None, {"labels": {f"{FORMER}/name": "g", f"{FORMER}/min-available": "3"}})
    assert [len(placed([*nodes(count), *pods])) for count in (2, 3)] == [0, 3]


def test_volcano_counts_every_member_that_has_succeeded():
    first, second, *rest = declared(VOLCANO, {"minMember": 2})
    assert len(placed([*nodes(1), succeeded(first), succeeded(second), *rest])) == 1


def test_two_schedulers_gangs_of_one_name_do_not_make_up_each_other():
    decisions = schedule([*nodes(3), *declared("kueue")[:1], *declared(VOLCANO)[1:]])
    assert all("different schedulers' forms" in each.message for each in decisions.values())


@pytest.mark.parametrize(
    "notes",
    [
        {"volcano.sh/network-topology-mode": "hard"},
        {"kai.scheduler/segment-topology-required-placement": "rack"},
        {"kai.scheduler/topology-required-placement": "a", "kueue.x-k8s.io/podset-required-topology": "b"},
    ],
)
def test_a_topology_demand_that_is_not_followed_keeps_the_gang_pending(notes):
    pods = declared("kueue", None, KUEUE | {"annotations": KUEUE["annotations"] | notes})
    assert (
        f"does not follow the annotation {min(notes)}" in schedule([*nodes(3), *pods])["default/p0"].message
    )


@pytest.mark.parametrize(
    ("version", "fields", "warning"),
    [
        (VOLCANO, {"minResources": {"cpu": 12, "count/pods": 3}}, ""),
        (VOLCANO, {"minResources": {"cpu": 13}}, "minResources is not followed"),
        ("scheduling.x-k8s.io/v1alpha1", {"minResources": {"cpu": 13}}, "minResources is not followed"),
        (VOLCANO, {"minMember": 1, "minTaskMember": {"ps": 1, "w": 0}}, "minTaskMember is not followed"),
        ("scheduling.k8s.io/v1beta1", {"preemptionPolicy": "Never"}, "preemptionPolicy is not followed"),
        ("scheduling.k8s.io/v1beta1", {"priority": 5}, "priority is not followed"),
    ],
)
def test_a_field_that_would_change_the_answer_gets_a_warning(version, fields, warning):
    assert len(placed([*nodes(3), *declared(version, FORMS[version][0] | fields, warning=warning)])) == 3
