import json
from collections import Counter
from pathlib import Path

import pytest
import trio
from msgspec.structs import replace

from hostler import InputError, Plugin, Profile, Status
from hostler.load import make_mix, run_load
from hostler.manifests import load, loads
from hostler.objects import HOSTNAME_LABEL, CSINode, CSIStorageCapacity, Pod, ResourceSlice, to_document
from hostler.testing import make_node, make_pod

EXAMPLE = Path(__file__).parents[2] / "examples/load-mix.yaml"
LIFETIME = "hostler/lifetime-seconds"
GANG = {"hostler/gang": "train", "hostler/gang-min-member": "3"}


def workload(name, replicas=1, kind="Deployment", annotations=None, **spec):
    labels, pod_spec = {"app": name}, to_document(make_pod(cpu=1, **spec))["spec"]
    template = {"metadata": {"labels": labels, "annotations": annotations or {}}, "spec": pod_spec}
    body = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    if kind == "DaemonSet":
        del body["replicas"]
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": body}


def read(*objects, beside=()):
    items = [each if isinstance(each, dict) else to_document(each) for each in objects]
    return loads(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": items}), "mix", beside=beside
    ).objects


def mix(*objects, node_count=4, pod_count=12, **options):
    return make_mix(read(*objects), node_count=node_count, pod_count=pod_count, **options)


def stems(pods):
    return Counter(pod.name.rpartition("-")[0] for pod in pods)


def setup_pods(stream):
    return [obj for obj in stream.setup if isinstance(obj, Pod)]


def dumped(name, node_name, owner_kind="ReplicaSet"):
    owner = {"kind": owner_kind, "name": "api", "uid": "1", "controller": True}
    metadata = {"uid": name, "ownerReferences": [owner]}
    return make_pod(name, cpu=1, node_name=node_name, metadata=metadata, status={"phase": "Running"})


def test_replicas_are_weights_and_the_seed_gives_the_order():
    objects = workload("web", 3), workload("db", 2, "StatefulSet"), workload("off", 0), make_pod("bare")
    stream = mix(make_node(), *objects, pod_count=60)
    assert stems(stream.pods()) == {"web": 30, "db": 20, "bare": 10}
    assert len({pod.key for pod in stream.pods()}) == len({pod.metadata.uid for pod in stream.pods()}) == 60
    assert list(stream.pods()) == list(mix(make_node(), *objects, pod_count=60).pods())
    assert list(stream.pods()) != list(mix(make_node(), *objects, pod_count=60, seed=1).pods())
    assert stream.notes == ["not in the stream, for want of a pod to schedule: Deployment default/off"]


def test_nodes_repeat_in_turn_under_their_own_names():
    bare = make_node("b", cpu=8, unschedulable=True)
    bare = replace(bare, metadata=replace(bare.metadata, labels={}))
    nodes = mix(make_node("a", zone="z"), bare, make_node("a-copy-1"), workload("web"), node_count=5).nodes
    assert [node.name for node in nodes] == ["a", "b", "a-copy-1", "a-copy-2", "b-copy-3"]
    assert all(node.metadata.labels[HOSTNAME_LABEL] == node.name for node in nodes)
    assert [node.spec.unschedulable for node in nodes] == [False, True, False, False, True]


def test_a_copy_of_a_node_has_its_own_devices_limits_and_storage():
    csi_node = {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": "gpu"}}
    capacity = csi_node | {"kind": "CSIStorageCapacity", "storageClassName": "disk", "capacity": "1Ti"}
    capacity["nodeTopology"] = {"matchLabels": {HOSTNAME_LABEL: "gpu"}}
    objects = [*load([EXAMPLE]).objects, *read(csi_node, capacity)]

    def hosts(node_count):
        setup = make_mix(objects, node_count=node_count, pod_count=1).setup
        return (
            [obj.spec.node_name for obj in setup if isinstance(obj, ResourceSlice)],
            [obj.name for obj in setup if isinstance(obj, CSINode)],
            [
                o.node_topology.match_labels[HOSTNAME_LABEL]
                for o in setup
                if isinstance(o, CSIStorageCapacity)
            ],
        )

    assert hosts(4) == (["gpu", "gpu-copy-2"],) * 3
    assert hosts(1)[:2] == ([], [])


async def test_without_nodes_it_has_standard_ones(autojump_clock):
    stream = mix(workload("web", node_selector={"kubernetes.io/os": "linux"}), node_count=2, pod_count=70)
    report = await run_load(stream)
    assert (report.placed_count, report.pending_count) == (64, 6)
    assert "no Nodes" in stream.notes[0]


def test_nodes_past_the_count_are_left_out_with_their_pods():
    pods = make_pod("on-a", node_name="a"), make_pod("on-b", node_name="b")
    stream = mix(make_node("a"), make_node("b"), *pods, workload("web"), node_count=1)
    assert ([node.name for node in stream.nodes], [pod.name for pod in setup_pods(stream)]) == (
        ["a"],
        ["on-a"],
    )
    assert stream.notes == ["the load has only the first 1 of the input's 2 Nodes"]


async def test_daemon_sets_and_bound_pods_take_room_and_are_not_in_the_stream(autojump_clock):
    held = make_pod("web-0", cpu=2, node_name="node")
    stream = mix(make_node(), held, workload("agent", kind="DaemonSet"), workload("web"), node_count=3)
    report = await run_load(stream)
    assert (stems(stream.pods()), stream.notes) == ({"web": 12}, [])
    assert (report.placed_count, report.pending_count) == (3 * 4 - 3 - 2, 5)


def test_the_running_replicas_of_a_dump_stay_and_are_copied():
    pods = dumped("api-x", "node"), dumped("api-y", "node"), dumped("agent", "node", "DaemonSet")
    stream = mix(make_node(), *pods, workload("web"))
    assert stems(stream.pods()) == {"api": 8, "web": 4}
    assert not any(pod.spec.node_name or pod.status.phase for pod in stream.pods())
    assert [pod.name for pod in setup_pods(stream)] == ["api-x", "api-y", "agent"]


def test_a_pod_that_a_workload_adopts_is_one_of_its_replicas():
    adopted = make_pod("old", cpu=1, labels={"app": "web"}, node_name="node")
    stream = mix(make_node(), adopted, workload("web", 3, "ReplicaSet"), workload("api"))
    assert stems(stream.pods()) == {"web": 9, "api": 3}


def test_what_is_beside_joins_only_the_cluster():
    cluster = read(make_node(), dumped("api-x", "node"), make_pod("waiting"))
    stream = make_mix(read(workload("web"), beside=cluster), node_count=2, pod_count=3, beside=cluster)
    assert stems(stream.pods()) == {"web": 3}
    assert [pod.name for pod in setup_pods(stream)] == ["api-x", "waiting"]


@pytest.mark.parametrize(
    ("objects", "error"),
    [
        ([], "no pod to schedule"),
        ([workload("web", 0)], "no pod to schedule"),
        ([workload("agent", kind="DaemonSet")], "no pod to schedule"),
        ([workload("pinned", node_name="node")], "no pod to schedule"),
        (
            [workload("web", annotations={LIFETIME: "5m"})],
            "Deployment default/web: the annotation .* is '5m'",
        ),
    ],
)
def test_a_mix_that_cannot_run_is_refused(objects, error):
    with pytest.raises(InputError, match=error):
        mix(make_node(), *objects)


def test_a_lifetime_outside_the_template_gets_a_note():
    misplaced = workload("web") | {"metadata": {"name": "web", "annotations": {LIFETIME: "1"}}}
    assert "only in the pod template" in mix(make_node(), misplaced).notes[0]


async def test_each_gang_is_new_and_whole(autojump_clock):
    report = await run_load(
        mix(make_node(), workload("train", 3, annotations=GANG), node_count=2, pod_count=14)
    )
    assert (report.placed_count, report.pending_count) == (6, 6)
    assert [(each.count, each.cause[:20]) for each in report.causes] == [(6, "gang default/train-*")]


async def test_each_gang_gets_its_pod_group(autojump_clock):
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "g"}}
    pods = [make_pod(name, cpu=1, labels={"scheduling.x-k8s.io/pod-group": "g"}) for name in "abc"]
    report = await run_load(
        mix(make_node(), group | {"spec": {"minMember": 3}}, *pods, node_count=1, pod_count=6)
    )
    assert (report.placed_count, report.pending_count) == (3, 3)


@pytest.mark.parametrize("binding", ["WaitForFirstConsumer", "Immediate"])
async def test_volumes_are_made_and_devices_come_free(binding, autojump_clock):
    objects = loads(EXAMPLE.read_text().replace("WaitForFirstConsumer", binding), "mix").objects
    stream = make_mix(objects, node_count=2, pod_count=50)
    report = await run_load(stream)
    assert (report.placed_count, report.pending_count, report.error_count) == (50, 0, 0)
    assert report.elapsed_s >= 4 * 0.2  # ten pods take turns on two devices
    assert len({claim.key for step in stream.steps() for claim in step.added}) == 5


async def test_one_cause_covers_the_claims_of_all_replicas(autojump_clock):
    objects = loads(EXAMPLE.read_text().replace("storageClassName: disk", "storageClassName: absent"), "mix")
    [cause] = (await run_load(make_mix(objects.objects, node_count=10, pod_count=30))).causes
    assert (cause.count, "preemption" in cause.cause, "preemption" in cause.message) == (3, False, True)
    assert cause.cause.startswith(
        "pod has unbound immediate PersistentVolumeClaims. Claim default/data-db-* "
    )


async def test_devices_that_are_never_freed_are_the_cause(autojump_clock):
    objects = loads(EXAMPLE.read_text().replace(LIFETIME, "unread"), "mix").objects
    report = await run_load(make_mix(objects, node_count=4, pod_count=50))
    assert [(each.cause, each.count) for each in report.causes] == [("cannot allocate all claims", 6)]
    assert trio.current_time() < 20


class Refuse(Plugin):
    def pre_filter(self, pod):
        return Status.unresolvable("refused")


async def test_a_pod_goes_to_the_profile_that_it_names(autojump_clock):
    strict = replace(Profile.default().with_plugin(Refuse), name="strict")
    stream = mix(make_node(), workload("web", 2), workload("odd", scheduler_name="strict"))
    report = await run_load(stream, [Profile.default(), strict])
    assert (report.placed_count, report.pending_count) == (8, 4)
