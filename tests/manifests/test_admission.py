"""The expected values are what kube-apiserver 1.34 stores."""

import pytest
from msgspec.structs import replace

from hostler.errors import InputError
from hostler.manifests.admission import Admission
from hostler.objects import ObjectMeta, PriorityClass, Requirement, amounts_of, pod_requests
from hostler.testing import make_pod
from tests.manifests.samples import container, manifest, pod, pods, read, template, workload

RANGE = {
    "type": "Container",
    "max": {"cpu": 4},
    "default": {"memory": 1000},
    "defaultRequest": {"cpu": "200m"},
}
LIMITS = manifest("LimitRange", "range", spec={"limits": [RANGE]})
ELSEWHERE = manifest("LimitRange", "range", metadata={"namespace": "other"}, spec={"limits": [RANGE]})
VM = manifest(
    "RuntimeClass",
    "vm",
    overhead={"podFixed": {"cpu": "250m"}},
    scheduling={"nodeSelector": {"vm": "yes"}, "tolerations": [{"key": "vm"}]},
)
HIGH = manifest("PriorityClass", "high", value=70)
BASE = manifest("PriorityClass", "base", value=7, globalDefault=True, preemptionPolicy="Never")
POD_LIMITS = {"limits": {"cpu": 4, "memory": 9}}


def sized(**resources):
    return {"containers": [container(**resources)]}


SIZES = {
    "request from limit": (sized(limits={"cpu": 2, "a.io/b": 1}), [], {"cpu": 2000, "a.io/b": 1}),
    "a zero request stays": (sized(limits={"cpu": 2}, requests={"cpu": 0}), [], {"cpu": 0}),
    "init container": ({"initContainers": [container(limits={"cpu": 3})]}, [], {"cpu": 3000}),
    "each rounded up": ({"containers": [container(requests={"cpu": "1u"})] * 2}, [], {"cpu": 2}),
    "LimitRange": ({}, [LIMITS], {"cpu": 200, "memory": 1000}),
    "limit before LimitRange": (sized(limits={"cpu": 1}), [LIMITS], {"cpu": 1000, "memory": 1000}),
    "another namespace's LimitRange": ({}, [ELSEWHERE], {}),
    "pod level": ({"resources": POD_LIMITS, **sized(requests={"cpu": 1})}, [], {"cpu": 1000, "memory": 9}),
    "pod level first": ({"resources": {"limits": {"cpu": 4}}}, [LIMITS], {"cpu": 4000, "memory": 1000}),
    "overhead": ({"runtimeClassName": "vm"}, [VM], {"cpu": 250}),
}


@pytest.mark.parametrize(("spec", "policies", "size"), SIZES.values(), ids=SIZES)
def test_size(spec, policies, size):
    [admitted] = pods(pod(**spec), *policies)
    assert pod_requests(admitted.spec) == size
    admission = Admission()
    for policy in read(*policies).objects:
        admission.observe(policy)
    assert admission.admit(admitted) == admitted


DUMPED = pod("old", metadata={"uid": "1"}, priorityClassName="gold", priority=5)
PRIORITIES = {
    "none": ({}, [HIGH], (0, "PreemptLowerPriority")),
    "named": ({"priorityClassName": "high"}, [HIGH, BASE], (70, "PreemptLowerPriority")),
    "global default": ({}, [HIGH, BASE], (7, "Never")),
    "built in": ({"priorityClassName": "system-node-critical"}, [], (2_000_001_000, "PreemptLowerPriority")),
    "a bare number": ({"priority": 3}, [], (3, "PreemptLowerPriority")),
    "known from a dumped pod": ({"priorityClassName": "gold"}, [DUMPED], (5, "PreemptLowerPriority")),
}


@pytest.mark.parametrize(("spec", "others", "expected"), PRIORITIES.values(), ids=PRIORITIES)
def test_priority(spec, others, expected):
    admitted = pods(pod(**spec), *others)[0].spec
    assert (admitted.priority, admitted.preemption_policy) == expected


def test_huge_pages_become_a_pod_level_limit_and_so_bring_the_requests():
    spec = sized(requests={"cpu": 1, "memory": 5}, limits={"hugepages-2Mi": "4Mi"})
    [admitted] = pods(pod(resources={"requests": {"cpu": 2}}, **spec))
    assert amounts_of(admitted.spec.resources.requests) == {"cpu": 2000, "memory": 5, "hugepages-2Mi": 2**22}


def test_ports_selector_and_tolerations():
    own = {"key": "node.kubernetes.io/not-ready"}
    server = container() | {"ports": [{"containerPort": 80, "protocol": ""}]}
    [made] = pods(pod(hostNetwork=True, containers=[server], runtimeClassName="vm", tolerations=[own]), VM)
    port = made.spec.containers[0].ports[0]
    assert (made.key, port.host_port, port.protocol) == ("default/web", 80, "TCP")
    assert made.spec.node_selector == {"vm": "yes"}
    assert [each.key for each in made.spec.tolerations] == [
        own["key"],
        "node.kubernetes.io/unreachable",
        "vm",
    ]


def test_label_keys_follow_each_pods_labels_though_the_spec_is_shared():
    term = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["rev", "absent"]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term | {"mismatchLabelKeys": ["team"]}]}
    spec = {
        "affinity": {"podAntiAffinity": required},
        "topologySpreadConstraints": [term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
    }
    labelled = zip("abc", "121", strict=True)
    a, b, c = pods(
        *(pod(name, metadata={"labels": {"rev": rev, "team": "x"}}, **spec) for name, rev in labelled)
    )
    second, others = Requirement("rev", "In", ("2",)), Requirement("team", "NotIn", ("x",))
    assert b.spec.topology_spread_constraints[0].label_selector.match_expressions == (second,)
    assert b.spec.affinity.pod_anti_affinity.required[0].label_selector.match_expressions == (second, others)
    assert a.spec is c.spec != b.spec


def test_a_change_of_policy_reaches_a_spec_seen_before():
    admission, written = Admission(), make_pod()
    base = PriorityClass(ObjectMeta("base"), 7, global_default=True)
    assert admission.admit(written).spec is admission.admit(written).spec
    admission.observe(base)
    assert admission.admit(written).spec.priority == 7
    admission.observe(replace(base, value=8))
    assert admission.admit(written).spec.priority == 8
    admission.forget(base)
    assert admission.admit(written).spec.priority == 0


def storage_class(name, created):
    marked = {"storageclass.kubernetes.io/is-default-class": "true"}
    return manifest("StorageClass", name, metadata={"annotations": marked, "creationTimestamp": created})


DEFAULTS = [storage_class("a", "2020"), storage_class("c", "2021"), storage_class("b", "2021")]
OLD_NAME = {"annotations": {"volume.beta.kubernetes.io/storage-class": "a"}}
CLAIMS = {
    "newest default, then by name": ({}, {}, DEFAULTS, "b", ""),
    "no class wanted": ({}, {"storageClassName": ""}, DEFAULTS, "", ""),
    "old annotation": (OLD_NAME, {}, DEFAULTS, "a", ""),
    "no default": ({}, {}, [], "", "the input has no default"),
    "unknown": (
        {},
        {"storageClassName": "ssd"},
        DEFAULTS,
        "ssd",
        "StorageClass 'ssd', which the input lacks",
    ),
}


@pytest.mark.parametrize(("metadata", "spec", "classes", "name", "warning"), CLAIMS.values(), ids=CLAIMS)
def test_storage_class(metadata, spec, classes, name, warning):
    loaded = read(manifest("PersistentVolumeClaim", "data", metadata=metadata, spec=spec), *classes)
    assert loaded.objects[0].storage_class == name
    assert [warning in each for each in loaded.warnings] == [True] * bool(warning)


def test_nodes_and_namespaces():
    loaded = read(manifest("Node", "a", status={"capacity": {"cpu": 2}}), manifest("Namespace", "red"))
    node, namespace = loaded.objects
    assert amounts_of(node.status.allocatable) == {"cpu": 2000}
    assert namespace.metadata.labels == {"kubernetes.io/metadata.name": "red"}
    assert loaded.warnings == ["in.json: Node a: status.allocatable has no 'pods', so it takes none"]


def test_a_dumped_pod_is_left_as_it_is():
    [kept] = pods(pod(metadata={"uid": "1"}, **sized(limits={"cpu": 1})), LIMITS, BASE)
    assert (pod_requests(kept.spec), kept.spec.priority, kept.spec.tolerations) == ({}, None, ())


def test_uids_and_generated_names_are_distinct_and_repeat():
    nameless = pod("", metadata={"generateName": "job-"})
    documents = [nameless, nameless, pod(), pod(metadata={"namespace": "b"}), manifest("Service", "web")]
    objects = read(*documents).objects
    assert len({each.metadata.uid for each in objects}) == 5
    assert objects[0].name.startswith("job-")
    assert objects == read(*documents).objects


SPREAD = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
HUGE = sized(requests={"memory": "50E"})
REFUSED = {
    "50E": (
        pod(**HUGE),
        r"Pod default/web: spec.containers\[0\].resources.requests\[memory\]: 50E is beyond",
    ),
    "50E in a dump": (pod(metadata={"uid": "1"}, nodeName="a", **HUGE), "50E is beyond the limit"),
    "a GPU with no vendor": (pod(**sized(limits={"gpu": 1})), "did you mean 'nvidia.com/gpu'"),
    "too many millicores": (pod(**sized(requests={"cpu": "1E"})), "1E is beyond the limit"),
    "negative": (pod(**sized(requests={"cpu": -1})), "-1 is negative"),
    "above its limit": (pod(**sized(requests={"cpu": 2}, limits={"cpu": 1})), "2 is above the limit of 1"),
    "misspelt resource": (pod(**sized(requests={"memroy": 1})), "did you mean 'memory'"),
    "outside a LimitRange": (pod(**sized(limits={"cpu": 5})), "LimitRange range: maximum cpu usage per"),
    "no containers": (pod(containers=[]), "spec.containers: missing"),
    "effect": (pod(tolerations=[{"key": "a", "effect": "noschedule"}]), "did you mean 'NoSchedule'"),
    "skew": (pod(topologySpreadConstraints=[SPREAD | {"maxSkew": 0}]), r"\[0\].maxSkew: 0 is outside"),
    "priority class": (pod(priorityClassName="hihg"), "no PriorityClass 'hihg'.*did you mean 'high'"),
    "contradicted priority": (pod(priorityClassName="high", priority=1), "1 is not the 70"),
    "runtime class": (pod(runtimeClassName="kata"), "no RuntimeClass 'kata'"),
    "selector against runtime": (
        pod(runtimeClassName="vm", nodeSelector={"vm": "no"}),
        "needs it to be 'yes'",
    ),
    "escape in a name": (pod("a\x1b[2J"), r"Pod default/a\\x1b\[2J: metadata.name"),
    "escape in a gate": (pod(schedulingGates=[{"name": "\x1b"}]), "holds control codes"),
    "markup in a label": (pod(metadata={"labels": {"a": "[red]"}}), r"metadata.labels\[a\]"),
    "replicas": (workload("Deployment", replicas=2_000_000_000), "spec.replicas: 2000000000 is outside"),
    "parallelism": (workload("Job", parallelism=2_000_000_000), "spec.parallelism: 2000000000 is outside"),
    "selector": (workload("Deployment", template=template("other")), "spec.selector: does not match"),
    "a set's template": (workload("StatefulSet", template=template(**HUGE)), "spec.template.spec.containers"),
    "a set's claim": (workload("StatefulSet", volumeClaimTemplates=[{}]), r"\[0\].metadata.name: missing"),
    "budget": (manifest("PodDisruptionBudget", "b", spec={"minAvailable": "half"}), "spec.minAvailable"),
}


@pytest.mark.parametrize(("document", "message"), REFUSED.values(), ids=REFUSED)
def test_refusals_name_the_file_object_and_field(document, message):
    with pytest.raises(InputError, match=rf"^in\.json: .*{message}") as caught:
        read(document, LIMITS, HIGH, VM)
    assert str(caught.value).isprintable()


MISSPELT = {
    "case": (pod(nodeselector={"a": "b"}), "spec.nodeselector", "'nodeSelector'"),
    "metadata": (pod(metadata={"lables": {}}), "metadata.lables", "'labels'"),
    "too shallow": (pod(resources={}, limits={}), "spec.limits", "spec.resources.limits"),
    "too deep": (
        pod(containers=[container() | {"tolerations": []}]),
        "spec.containers[0].tolerations",
        "spec.tolerations",
    ),
    "under no resources": (
        pod(containers=[container() | {"requests": {}}]),
        "spec.containers[0].requests",
        "spec.containers[0].resources.requests",
    ),
    "under no requests": (
        pod(containers=[container(cpu=1)]),
        "spec.containers[0].resources.cpu",
        "spec.containers[0].resources.requests.cpu",
    ),
    "cut short": (
        pod(affinity={"nodeAffinity": {"required": {}}}),
        "spec.affinity.nodeAffinity.required",
        "'requiredDuringSchedulingIgnoredDuringExecution'",
    ),
    "beside the template": (
        workload("Deployment", affinity={}),
        "spec.affinity",
        "spec.template.spec.affinity",
    ),
    "in a set": (
        workload("StatefulSet", template=template(toleration=[])),
        "spec.template.spec.toleration",
        "'tolerations'",
    ),
}


@pytest.mark.parametrize(("document", "field", "likely"), MISSPELT.values(), ids=MISSPELT)
def test_a_misspelt_or_misplaced_field_gets_the_likely_one(document, field, likely):
    subject = f"in.json: {document['kind']} default/web"
    assert read(document).warnings == [
        f"{subject}: {field} is not a field, and is ignored; did you mean {likely}?"
    ]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Job"])
def test_a_gang_named_on_the_workload_alone_is_warned_of(kind):
    metadata = {"annotations": {"hostler/gang": "g"}}
    [warning] = read(workload(kind, metadata=metadata)).warnings
    assert "hostler/gang makes a gang only in the pod template" in warning
    both = template() | {"metadata": template()["metadata"] | metadata}
    assert read(workload(kind, metadata=metadata, template=both)).warnings == []


def gpu_slice(**spec):
    return manifest("ResourceSlice", "s", spec={"driver": "d", "pool": {"name": "p"}, **spec})


@pytest.mark.parametrize(("spec", "warning"), [({}, "needs a nodeName"), ({"nodeName": "b"}, "input lacks")])
def test_devices_that_no_node_reaches_are_warned_of(spec, warning):
    node = manifest("Node", "a", status={"capacity": {"pods": 1}})
    [said] = read(gpu_slice(**spec), node).warnings
    assert warning in said
    assert read(gpu_slice(nodeName="a"), node).warnings == []


@pytest.mark.parametrize(("field", "form"), [("attributes", "{string: a100}"), ("capacity", "{value: 80Gi}")])
def test_a_bare_attribute_or_capacity_is_shown_its_form(field, form):
    with pytest.raises(InputError, match=form):
        read(gpu_slice(devices=[{"name": "d", field: {"memory": "80Gi"}}]))


def test_the_order_of_keys_changes_no_name():
    requests = {"cpu": 1, "memory": "1Gi"}
    one, other = (
        pods(workload("Deployment", template=template(**sized(requests=each))))
        for each in (requests, dict(reversed(requests.items())))
    )
    assert one == other


def test_a_request_written_for_the_pod_but_meant_for_its_container_is_checked():
    with pytest.raises(InputError, match=r"spec.resources.limits\[nvidia.com/gpu\]: only a container"):
        read(pod(resources={"limits": {"nvidia.com/gpu": 1}}))
