"""Support bundles, archives of objects with no kind, and sources that were not rendered."""

import json

import pytest

from hostler.errors import InputError
from hostler.manifests import load
from hostler.manifests.kindless import _SIGNS
from hostler.objects import KINDS
from tests.manifests.samples import manifest, pod, template, workload

NODE = manifest("Node", "n1", metadata={"uid": "n"}, status={"allocatable": {"cpu": "4"}})
MASK = "  password: ***HIDDEN***\n"
KUSTOMIZATION = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"


@pytest.fixture
def folder(tmp_path):
    """Load a node and these files, by their paths. What is not text is written as JSON."""

    def loaded(files):
        for name, content in ({"node.json": NODE} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return load([tmp_path])

    return loaded


def kindless(document, **metadata):
    rest = {key: value for key, value in document.items() if key not in ("apiVersion", "kind")}
    return rest | {"metadata": rest["metadata"] | metadata}


def kinds(loaded):
    return {type(obj).__name__ for obj in loaded.objects}


DISPENSABLE = {
    "disks/a.yaml": f"apiVersion: example.com/v1\nkind: Disk\nspec:\n{MASK}",
    "disks/list.yaml": f"- apiVersion: example.com/v1\n  kind: Disk\n  ref:\n    kind: Pod\n  {MASK}",
    "nodes.longhorn.io/a.yaml": f"apiVersion: longhorn.io/v1beta2\nkind: Node\nspec:\n{MASK}",
    "events/a.json": '{\n "kind": "EventList",\n "items": [\n  {\n   "involvedObject": {\n    "kind": "Pod"',
    "configmaps/a.json": '{"kind": "ConfigMap", "data": {"a": ***HIDDEN***}}',
    "version.json": '{"gitVersion": ***HIDDEN***}',
}
NEEDED = {
    "a.yaml": f"apiVersion: v1\nkind: Pod\nspec:\n{MASK}",
    "second.yaml": f"kind: Secret\ndata:\n{MASK}---\napiVersion: apps/v1\nkind: Deployment\n",
    "list.yaml": f"kind: List\nitems:\n- kind: Secret\n  data:\n  {MASK}- kind: LimitRange\n",
    "one-line.json": '[{"kind": "Secret", "data": ***HIDDEN***}, {"kind": "LimitRange"}]',
    "typed-list.json": '{"kind": "PodList", "items": [',
    "pods/default.json": '[{"name": ***HIDDEN***',
    "rollout.yaml": f"apiVersion: argoproj.io/v1alpha1\nkind: Rollout\nspec:\n{MASK}",
    "database.yaml": f"apiVersion: example.com/v1\nkind: Database\nspec:\n  replicas: 3\n{MASK}",
    "templates/web.yaml": "{{- include 'common.deployment' . }}\n",
}


@pytest.mark.parametrize("name", DISPENSABLE)
def test_a_broken_file_of_a_kind_that_is_never_read_is_skipped(folder, name):
    loaded = folder({name: DISPENSABLE[name]})
    [warning] = loaded.warnings
    assert name in warning
    assert "the file is skipped" in warning
    assert kinds(loaded) == {"Node"}


@pytest.mark.parametrize("name", NEEDED)
def test_a_broken_file_that_may_matter_is_an_error(folder, name):
    with pytest.raises(InputError, match=name):
        folder({name: NEEDED[name]})


def test_a_broken_file_that_was_asked_for_is_an_error(tmp_path):
    (tmp_path / "a.yaml").write_text(DISPENSABLE["disks/a.yaml"])
    with pytest.raises(InputError, match="put the redactor's mask in quotes"):
        load([tmp_path / "a.yaml"])


@pytest.mark.parametrize(
    "document",
    [
        pod(nodeName="n1"),
        workload("Deployment", replicas=0, strategy={"type": "Recreate"}),
        workload("ReplicaSet", replicas=0),
        workload("ReplicationController", replicas=0),
        workload("StatefulSet", replicas=0, serviceName="web"),
        workload("DaemonSet", updateStrategy={"type": "OnDelete"}),
        manifest("Job", "once", spec={"template": template(restartPolicy="Never"), "backoffLimit": 6}),
        manifest("PodDisruptionBudget", "web", spec={"minAvailable": 1, "selector": {}}),
        manifest("PriorityClass", "high", value=10),
        manifest("StorageClass", "fast", provisioner="example.com/disk"),
        manifest("ResourceQuota", "team", spec={"hard": {"pods": "1"}}),
    ],
    ids=lambda document: document["kind"],
)
def test_a_dumped_object_with_no_kind_is_told_by_its_fields(folder, document):
    files = {"node.json": kindless(NODE), "a.json": {"items": [kindless(document, uid="u")]}}
    assert kinds(folder(files)) >= {"Node", document["kind"]}


def test_every_kind_can_be_told_by_its_fields():
    assert _SIGNS.keys() == KINDS.keys() - {
        "WorkloadPriorityClass"
    }  # which has only those of a PriorityClass


def test_a_self_link_tells_the_kind(folder):
    namespace = {"metadata": {"name": "a", "selfLink": "/api/v1/namespaces/a"}}
    other = kindless(NODE, name="n2", selfLink="/apis/longhorn.io/v1/namespaces/a/nodes/n2")
    loaded = folder({"a.json": namespace, "b.json": other})
    assert [obj.name for obj in loaded.objects] == ["a", "n1"]


def test_a_folders_name_decides_between_kinds(folder):
    bare = kindless(manifest("DaemonSet", "agent", spec={"template": template()}), uid="u")
    assert "DaemonSet" in kinds(folder({"daemonsets/agent.json": bare}))
    with pytest.raises(InputError, match="kind: missing"):
        folder({"agent.json": bare})


def test_a_typed_object_needs_its_kind(folder):
    with pytest.raises(InputError, match="kind: missing; it looks like a Pod"):
        folder({"a.json": kindless(pod())})


def test_other_files_in_a_folder_are_skipped(folder):
    loaded = folder({"values.yaml": "replicas: 3", "info.json": {"metadata": {"name": "a"}}})
    assert len(loaded.warnings) == 2
    assert kinds(loaded) == {"Node"}


def test_snake_case_is_refused(folder):
    with pytest.raises(InputError, match="sanitize_for_serialization"):
        folder({"a.json": {"api_version": None, "kind": None, "items": [kindless(pod())]}})


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("kustomization.yaml", KUSTOMIZATION + "namespace: shop\nresources: [web.json]", "kubectl kustomize"),
        ("kustomization.yml", "replicas: [{name: web, count: 9}]", "kubectl kustomize"),
        ("Kustomization", "resources: [https://example.com/base]", "kubectl kustomize"),
        ("kustomization.yaml", "resources: [../..]", "kubectl kustomize"),
        ("other.yaml", KUSTOMIZATION, "kubectl kustomize"),
        ("Chart.yaml", "apiVersion: v2\nname: web", "helm template"),
        ("helmfile.yaml", "releases: []", "helmfile -f"),
    ],
)
def test_what_was_not_rendered_is_refused_with_the_command(folder, tmp_path, name, text, advice):
    with pytest.raises(InputError, match=f"not rendered; use: {advice}"):
        folder({f"app/{name}": text, "app/web.json": pod()})
    with pytest.raises(InputError, match="not rendered"):
        load([tmp_path / "app" / name])


def test_a_kustomization_that_only_lists_files_needs_no_rendering(folder):
    loaded = folder({"kustomization.yaml": KUSTOMIZATION + "resources: [web.json]", "web.json": pod()})
    assert kinds(loaded) == {"Node", "Pod"}
    assert not loaded.warnings


def test_fluxs_kustomization_is_an_object(folder):
    flux = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: a}\nspec: {}"
    assert folder({"kustomization.yaml": flux}).unchecked == ["Kustomization default/a"]
