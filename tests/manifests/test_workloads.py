import pytest

from hostler.errors import InputError
from hostler.manifests import limits
from hostler.objects import (
    DaemonSet,
    PersistentVolumeClaim,
    Pod,
    ReplicaSet,
    Selector,
    StatefulSet,
    from_data,
    pod_requests,
    to_document,
)
from hostler.testing import make_node
from hostler.workloads.claims import claims_for
from hostler.workloads.daemon_sets import daemon_pod
from hostler.workloads.revisions import revision_of
from hostler.workloads.stateful_pods import stateful_claims, stateful_pod
from tests.manifests.samples import container, manifest, only, pod, pods, read, template, workload

DONE = {"conditions": [{"type": "Complete", "status": "True"}]}
RUN = {"spec": {"parallelism": 2, "template": template()}}
COUNTS = {
    "one by default": (workload("Deployment"), 1),
    "scaled to zero": (workload("Deployment", replicas=0), 0),
    "old version, no selector": (
        workload("Deployment", selector=None) | {"apiVersion": "extensions/v1beta1"},
        1,
    ),
    "being deleted": (workload("Deployment", metadata={"deletionTimestamp": "2026"}), 0),
    "ReplicaSet": (workload("ReplicaSet", replicas=3), 3),
    "ReplicationController": (workload("ReplicationController", replicas=2), 2),
    "StatefulSet": (workload("StatefulSet", replicas=3), 3),
    "Job": (workload("Job", parallelism=3), 3),
    "few completions": (workload("Job", parallelism=3, completions=2), 2),
    "nearly done": (workload("Job", parallelism=3, completions=5, status={"succeeded": 4}), 1),
    "indexed": (workload("Job", parallelism=2, completions=5, completionMode="Indexed"), 2),
    "complete": (workload("Job", status=DONE), 0),
    "suspended": (workload("Job", suspend=True), 0),
    "CronJob": (manifest("CronJob", "web", spec={"jobTemplate": RUN}), 2),
    "suspended CronJob": (manifest("CronJob", "web", spec={"jobTemplate": RUN, "suspend": True}), 0),
}


@pytest.mark.parametrize(("document", "count"), COUNTS.values(), ids=COUNTS)
def test_pods_are_made_once(document, count):
    loaded = read(document)
    made = only(Pod, loaded)
    assert (
        len({each.name for each in made}) == len({each.metadata.uid for each in made}) == len(made) == count
    )
    uids = {each.metadata.uid for each in loaded.objects}
    assert all(each.metadata.controller.uid in uids and not each.metadata.creation_timestamp for each in made)
    again = read(*map(to_document, loaded.objects))
    assert (again.objects, again.warnings) == (loaded.objects, [])
    assert pods(document, beside=loaded.objects) == []


def test_a_deployment_makes_its_replica_set_in_place():
    loaded = read(pod("before"), workload("Deployment", replicas=2), pod("after"))
    before, deployment, replica_set, first, second, after = loaded.objects
    assert (before.name, after.name) == ("before", "after")
    assert replica_set.name == f"web-{first.metadata.labels['pod-template-hash']}"
    assert replica_set.metadata.controller.uid == deployment.metadata.uid
    assert replica_set.spec.selector.match_labels == first.metadata.labels
    assert first.spec is second.spec


def replica(name, **status):
    owner = {"kind": "ReplicaSet", "name": "web-abc", "uid": "set", "controller": True}
    labels = {"app": "web", "pod-template-hash": "abc"}
    return pod(name, metadata={"uid": name, "labels": labels, "ownerReferences": [owner]}, status=status)


def test_a_dump_with_pods_but_no_replica_set():
    dumped = workload("Deployment", metadata={"uid": "1"}, replicas=3)
    loaded = read(dumped, replica("a"), replica("b"), replica("c", phase="Failed"))
    [replica_set] = only(ReplicaSet, loaded)
    assert (replica_set.name, replica_set.metadata.uid) == ("web-abc", "set")
    assert len(only(Pod, loaded)) == 4
    assert all(Selector.of(replica_set.spec.selector).matches(p.metadata.labels) for p in only(Pod, loaded))


def test_a_typed_deployment_scales_its_dumped_self():
    dumped = [to_document(each) for each in read(workload("Deployment", replicas=2)).objects]
    loaded = read(*dumped, workload("Deployment", replicas=5))
    assert (len(only(ReplicaSet, loaded)), len({each.name for each in only(Pod, loaded)})) == (1, 5)
    assert "takes over the 2 pods" in loaded.warnings[-1]


def test_a_typed_pod_does_not_unbind_its_dumped_self():
    loaded = read(pod(metadata={"uid": "1"}, nodeName="a"), pod())
    assert [each.spec.node_name for each in loaded.objects] == ["a"]
    assert "ignored, as it exists" in loaded.warnings[0]


def test_a_replica_set_adopts_orphans():
    assert len(pods(workload("ReplicaSet", replicas=2), pod(metadata={"labels": {"app": "web"}}))) == 2


def test_a_dumped_workload_whose_pods_would_be_refused_is_a_warning():
    lacking = template(priorityClassName="gold")
    loaded = read(workload("ReplicaSet", metadata={"uid": "1"}, template=lacking))
    assert only(Pod, loaded) == []
    assert "no PriorityClass 'gold'" in loaded.warnings[0]


@pytest.mark.parametrize(
    "documents",
    [[workload("Deployment", name, replicas=3) for name in "ab"], [workload("Job", parallelism=6)]],
    ids=["replicas in all", "as they are made"],
)
def test_the_limit_on_made_objects(monkeypatch, documents):
    monkeypatch.setattr(limits, "MAX_MADE_OBJECTS", 5)
    with pytest.raises(InputError, match="limit of 5 pods and claims"):
        read(*documents)


NO_NETWORK = {"taints": ["node.kubernetes.io/network-unavailable"]}
ELIGIBLE = {
    "plain": ({}, {}, True),
    "cordoned": ({}, {"taints": ["node.kubernetes.io/unschedulable"], "unschedulable": True}, True),
    "tainted": ({}, {"taints": ["gpu"]}, False),
    "softly tainted": ({}, {"taints": ["gpu:PreferNoSchedule"]}, True),
    "tolerated": ({"tolerations": [{"key": "gpu"}]}, {"taints": ["gpu"]}, True),
    "not selected": ({"nodeSelector": {"os": "linux"}}, {}, False),
    "no network": ({}, NO_NETWORK, False),
    "no network needed": ({"hostNetwork": True}, NO_NETWORK, True),
}


@pytest.mark.parametrize(("spec", "node", "eligible"), ELIGIBLE.values(), ids=ELIGIBLE)
def test_daemon_pods_go_to_eligible_nodes(spec, node, eligible):
    document = workload("DaemonSet", template=template(**spec))
    assert len(pods(document, beside=[make_node(**node)])) == eligible


def test_a_daemon_pod_is_tied_to_its_node_and_made_once():
    document = workload("DaemonSet", template=template(containers=[container(limits={"cpu": 1})]))
    a, b = make_node("a"), make_node("b")
    made = daemon_pod(from_data(DaemonSet, document), a)
    required = made.spec.affinity.node_affinity.required
    assert (required.matches("a", {}), required.matches("b", {}), made.spec.node_name) == (True, False, "")
    [other] = pods(document, beside=[a, b, made])
    assert other.spec.affinity.node_affinity.required.matches("b", {})
    assert pod_requests(other.spec) == {"cpu": 1000}


def database(**spec):
    secretive = container() | {"env": [{"name": "KEY", "value": "x"}]}
    return workload(
        "StatefulSet",
        "db",
        serviceName="dbs",
        template=template("db", containers=[secretive], volumes=[{"name": "data"}, {"name": "tmp"}]),
        volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": {"dataSource": {"name": "seed"}}}],
        **spec,
    )


def test_stateful_documents_keep_what_is_not_modelled():
    stateful_set = from_data(StatefulSet, database())
    made, [claim] = stateful_pod(stateful_set, 2, revision="db-old"), stateful_claims(stateful_set, 2)
    assert made["metadata"]["labels"] == {
        "app": "db",
        "statefulset.kubernetes.io/pod-name": "db-2",
        "apps.kubernetes.io/pod-index": "2",
        "controller-revision-hash": "db-old",
    }
    spec = made["spec"]
    assert (spec["hostname"], spec["subdomain"], spec["containers"][0]["env"][0]["value"]) == (
        "db-2",
        "dbs",
        "x",
    )
    assert spec["volumes"] == [
        {"name": "data", "persistentVolumeClaim": {"claimName": "data-db-2"}},
        {"name": "tmp"},
    ]
    assert (claim["metadata"]["name"], claim["spec"]) == ("data-db-2", {"dataSource": {"name": "seed"}})


def test_a_stateful_set_fills_its_gaps_or_is_left_alone():
    document = database(replicas=3, ordinals={"start": 1})
    loaded = read(
        document,
        beside=read(
            pod("db-2", metadata={"labels": {"app": "db"}}), manifest("PersistentVolumeClaim", "data-db-1")
        ).objects,
    )
    assert [each.name for each in loaded.objects] == ["db", "db-1", "data-db-3", "db-3"]
    assert pods(document, expand_stateful_sets=False) == []


def test_the_revision_is_that_of_kube_controller_manager():
    stored = {
        "metadata": {"labels": {"app": "web"}},
        "spec": {
            "containers": [
                {
                    "name": "main",
                    "image": "app:1",
                    "args": ["a && b > é"],
                    "resources": {},
                    "terminationMessagePath": "/dev/termination-log",
                    "terminationMessagePolicy": "File",
                    "imagePullPolicy": "IfNotPresent",
                }
            ],
            "restartPolicy": "Always",
            "terminationGracePeriodSeconds": 30,
            "dnsPolicy": "ClusterFirst",
            "securityContext": {},
            "schedulerName": "default-scheduler",
        },
    }
    assert revision_of(from_data(StatefulSet, workload("StatefulSet", template=stored))) == "web-85b45664c"


def test_claims_are_made_for_a_new_pod():
    loaded = read(
        pod(
            volumes=[
                {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": ""}}}}
            ],
            resourceClaims=[{"name": name, "resourceClaimTemplateName": name} for name in ("gpu", "nic")],
        ),
        manifest("ResourceClaimTemplate", "gpu"),
    )
    volume, device, made, gpu = loaded.objects
    assert (type(volume), volume.name) == (PersistentVolumeClaim, "web-scratch")
    assert volume.metadata.controller.uid == device.metadata.controller.uid == made.metadata.uid
    assert made.claim_names() == [device.name]
    assert loaded.warnings == ["in.json: a pod names ResourceClaimTemplate 'nic', which the input lacks"]
    same, claims = claims_for(made, {gpu.key: gpu})
    assert (same, [claim.name for claim in claims]) == (made, ["web-scratch"])
