"""Which objects of other kinds are said to make pods that the input lacks."""

import pytest

from tests.manifests.samples import pod, read, template, workload

PROMETHEUS = "monitoring.coreos.com/v1 Prometheus"
ROLLOUT = "argoproj.io/v1alpha1 Rollout"
RELEASE = "helm.toolkit.fluxcd.io/v2 HelmRelease"
UNKNOWN = "example.com/v1 Database"
HPA = "autoscaling/v2 HorizontalPodAutoscaler"


def custom(type_name, spec, *, uid="", owner=None, status=None, name="x"):
    version, kind = type_name.split()
    metadata = {"name": name, "uid": uid, **owned_by(owner)}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec, "status": status}


def owned_by(owner):
    if owner is None:
        return {}
    reference = {"name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"], "controller": True}
    return {"ownerReferences": [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], **reference}]}


def running(name="p", owner=None):
    return pod(name, metadata={"uid": f"uid-{name}", **owned_by(owner)}, nodeName="n1")


def scaling(field, least, target="web"):
    return {"scaleTargetRef": {"kind": "Deployment", "name": target}, field: least}


DUMPED = custom(PROMETHEUS, {"replicas": 1}, uid="u")
ITS_SET = workload("StatefulSet", metadata={"uid": "s", **owned_by(DUMPED)}, replicas=1)
DUMPED_ROLLOUT = custom(ROLLOUT, {"replicas": 2, "template": template()}, uid="u")
DUMPED_UNKNOWN = custom(UNKNOWN, {"size": "large"}, uid="u", name="old")
BETWEEN = custom("example.com/v1 PodSet", {"template": template()}, uid="b", owner=DUMPED)

# In each, the first object is the one in question.
UNCHECKED = {
    "a pod template": [custom(UNKNOWN, {"template": template()})],
    "a deep pod template": [custom(UNKNOWN, {"roles": [{"leader": {"template": template()}}]})],
    "a misspelt workload": [custom("apps/v1 Deploymnet", {"template": template()})],
    "a known operator's, with an empty spec": [custom(PROMETHEUS, {})],
    "replicas": [custom(UNKNOWN, {"replicas": 3})],
    "an image": [custom(UNKNOWN, {"image": "db:1"})],
    "requests": [custom(UNKNOWN, {"server": {"resources": {"requests": {"cpu": 1}}}})],
    "replicas, in a kind that is named like a setting": [
        custom("example.com/v1 CacheRuntime", {"replicas": 2})
    ],
    "a chart to install": [custom(RELEASE, {})],
    "a kind that owns pods in the dump": [custom(UNKNOWN, {}), running(owner=DUMPED_UNKNOWN)],
    "dumped without its pods": [DUMPED, running()],
    "dumped with too few pods": [DUMPED_ROLLOUT, running(owner=DUMPED_ROLLOUT)],
    "a change to one that runs": [custom(PROMETHEUS, {"replicas": 9}), DUMPED, running(owner=DUMPED)],
    "an autoscaler's minimum": [custom(HPA, scaling("minReplicas", 3)), workload("Deployment")],
    "KEDA's minimum": [
        custom("keda.sh/v1alpha1 ScaledObject", scaling("minReplicaCount", 3)),
        workload("Deployment"),
    ],
}
ACCOUNTED_FOR = {
    "its pod": [DUMPED, running(owner=DUMPED)],
    "its StatefulSet": [DUMPED, ITS_SET, running(owner=ITS_SET)],
    "its pod, through another custom kind": [DUMPED, BETWEEN, running(owner=BETWEEN)],
    "all of its replicas": [DUMPED_ROLLOUT, running("a", DUMPED_ROLLOUT), running("b", DUMPED_ROLLOUT)],
    "applied again unchanged": [custom(PROMETHEUS, {"replicas": 1}), DUMPED, running(owner=DUMPED)],
    "a chart that is installed": [custom(RELEASE, {}, uid="u", status={"observedGeneration": 1}), running()],
    "no replicas": [custom(ROLLOUT, {"replicas": 0, "template": template()})],
    "suspended": [custom(UNKNOWN, {"suspend": True, "template": template()})],
    "ended": [custom(UNKNOWN, {"template": template()}, uid="u", status={"phase": "Succeeded"})],
    "a template": [custom("argoproj.io/v1alpha1 WorkflowTemplate", {"template": template()})],
    "a policy": [custom("kyverno.io/v1 ClusterPolicy", {"rules": [{"pattern": template()}]})],
    "machines": [custom("cluster.x-k8s.io/v1beta1 MachineDeployment", {"replicas": 3})],
    "a monitor": [custom("monitoring.coreos.com/v1 ServiceMonitor", {"endpoints": [{"port": "web"}]})],
    "an ingress": [custom("networking.k8s.io/v1 Ingress", {"rules": []})],
    "a minimum that is met": [custom(HPA, scaling("minReplicas", 3)), workload("Deployment", replicas=3)],
    "a minimum for nothing": [custom(HPA, scaling("minReplicas", 3, "gone")), workload("Deployment")],
    "a spec that is no mapping": [custom(UNKNOWN, [1])],
}


@pytest.mark.parametrize("documents", UNCHECKED.values(), ids=UNCHECKED)
def test_an_object_whose_pods_are_unknown_is_named(documents):
    loaded, name = read(*documents), f"{documents[0]['kind']} default/x"
    assert loaded.unchecked == [name]
    assert loaded.warnings[0] == f"in.json: {name}: it will make pods that Hostler cannot work out"


@pytest.mark.parametrize("documents", ACCOUNTED_FOR.values(), ids=ACCOUNTED_FOR)
def test_one_that_adds_no_pod_gets_no_warning(documents):
    loaded = read(*documents)
    assert loaded.unchecked == []
    assert not [warning for warning in loaded.warnings if documents[0]["kind"] in warning]


def test_its_pods_may_be_in_the_cluster_beside():
    assert read(DUMPED, beside=read(running(owner=DUMPED)).objects).unchecked == []


def test_owners_in_a_ring_end_the_search():
    assert read(DUMPED | {"metadata": DUMPED["metadata"] | owned_by(BETWEEN)}, BETWEEN).unchecked
