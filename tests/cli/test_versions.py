"""Which version of Kubernetes a command follows, and that it says so."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from hostler.manifests import save
from hostler.objects import ZONE_LABEL, NodeSystemInfo
from hostler.objects.features import Release
from hostler.testing import make_node, make_pod
from tests.cli.test_replay import files  # noqa: F401

WHAT_IF = Path(__file__).parents[2] / "examples/what-if"
CLUSTER = "-f", WHAT_IF / "cluster.yaml"
COMMANDS = [
    ("simulate", *CLUSTER),
    ("explain", *CLUSTER, "-f", WHAT_IF / "release.yaml"),
    ("capacity", *CLUSTER, "--of", WHAT_IF / "release.yaml"),
    ("drain", "east-1", *CLUSTER),
    ("consolidate", *CLUSTER),
    ("scale-up", *CLUSTER, "--node-groups", WHAT_IF / "node-groups.yaml"),
    ("load", "--nodes", 2, "--pods", 2),
    ("replay",),
]


def running(name, kubelet, **fields):
    node = make_node(name, **fields)
    return replace(node, status=replace(node.status, node_info=NodeSystemInfo(kubelet_version=kubelet)))


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_every_answer_names_its_version(hostler, command, files):  # noqa: F811
    command += (*files,) * (command[0] == "replay") + ("--kubernetes-version", "1.36")
    assert hostler(*command, "-o", "json").json["kubernetes_version"] == "1.36"
    assert hostler(*command).out.endswith("\nDecided as Kubernetes 1.36.\n")


@pytest.mark.parametrize(
    ("kubelets", "in_toml", "flag", "followed"),
    [
        (["", "unknown"], "", "", "1.34"),
        (["v1.33.4-eks-1", "v1.35.0+k3s1", "v1.9.0"], "", "", "1.35"),
        (["v1.35.0"], "1.36", "", "1.36"),
        (["v1.35.0"], "1.36", "1.32", "1.32"),
        (["v1.29.3"], "", "", "1.32"),
    ],
)
def test_where_the_version_comes_from(hostler, tmp_path, kubelets, in_toml, flag, followed):
    (config := tmp_path / "c.toml").write_text(f'version = 1\n[settings]\nkubernetes_version = "{in_toml}"\n')
    nodes = [running(f"n{number}", kubelet) for number, kubelet in enumerate(kubelets)]
    flags = ("--kubernetes-version", flag) if flag else ()
    ran = hostler("explain", "--config", config, *flags, "-o", "json", objects=[*nodes, make_pod()])
    assert ran.json["kubernetes_version"] == followed
    assert ("1.29 is outside" in ran.err) == (kubelets == ["v1.29.3"])


@pytest.mark.parametrize("name", ["saved.json", "saved.yaml"])
def test_a_saved_cluster_remembers_its_version_and_gates(hostler, tmp_path, name):
    flags = "--kubernetes-version", "1.36", "--feature-gates", "GangScheduling=true"
    hostler("simulate", *flags, "--save", tmp_path / name, objects=[running("a", "v1.35.0"), make_pod()])
    ran = hostler("simulate", "-f", tmp_path / name, "-o", "json")
    assert ran.json["kubernetes_version"] == "1.36"
    assert "GangScheduling is on but not followed" in ran.err


def test_compare_shows_what_an_upgrade_moves(hostler):
    """Until 1.36 the most even node wins, and from then on the one that the pod makes more even."""
    objects = [
        *(running(name, "v1.35.2", cpu=8, memory="8Gi") for name in ("even", "uneven")),
        make_pod("both", cpu=3, memory="3Gi", node_name="even"),
        make_pod("memory", cpu="1m", memory="6Gi", node_name="uneven"),
        make_pod("new", cpu=1, memory="1Mi"),
    ]
    result = hostler("compare", "--kubernetes-version", "1.36", "-o", "json", objects=objects).json
    assert [outcome["kubernetes_version"] for outcome in result["outcomes"]] == ["1.35", "1.36"]
    assert result["differences"] == [{"pod": "default/new", "nodes": ["even", "uneven"]}]


@pytest.mark.parametrize(("version", "status"), [("1.34", 1), ("1.35", 0)])
def test_a_bound_pod_gets_its_zone_as_a_label(hostler, version, status):
    term = {"topologyKey": ZONE_LABEL, "labelSelector": {"matchLabels": {ZONE_LABEL: "east"}}}
    near = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    objects = [make_node(zone="east"), make_pod("first"), make_pod("second", affinity=near)]
    assert hostler("simulate", "--kubernetes-version", version, objects=objects).status == status


def test_snapshot_remembers_the_version_that_it_is_given(hostler, monkeypatch):
    async def read_cluster(options):
        return [make_node("a")], Release("v1.35.2", {"NodeDeclaredFeatures": True})

    monkeypatch.setattr("hostler.cli.snapshot.read_cluster", read_cluster)
    flags = "--kubernetes-version", "1.34", "--feature-gates", "PodLevelResources=false"
    assert hostler("snapshot", "-", "--context", "c", *flags).json["metadata"] == {
        "kubernetesVersion": "1.34",
        "featureGates": {"NodeDeclaredFeatures": True, "PodLevelResources": False},
    }


def test_config_takes_the_version_and_gates(hostler):
    flags = "--kubernetes-version", "1.36", "--feature-gates", "DRAAdminAccess=false"
    assert "DRAAdminAccess has no effect" in hostler("config", "check", *flags, "-o", "json").json["notes"][0]
    settings = hostler("config", "show", *flags, "-o", "json").json["settings"]
    assert (settings["kubernetes_version"], settings["feature_gates"]) == ("1.36", {"DRAAdminAccess": False})


@pytest.mark.parametrize(
    ("versions", "labels", "warning_count"),
    [
        (["1.34", "1.35.1"], ["1.34", "1.35"], 0),
        (["1.33.4", "1.33.6"], ["1.33.4", "1.33.6"], 1),
        (["1.34"], ["1.33", "1.34"], 1),
    ],
)
def test_compare_speaks_of_the_versions_that_it_compares(hostler, versions, labels, warning_count):
    objects = [running("a", "v1.33.4"), make_pod(resources={"requests": {"cpu": "1"}})]
    ran = hostler("compare", *(f"--kubernetes-version={each}" for each in versions), objects=objects)
    assert ran.out.splitlines()[0].split() == labels
    assert "No pod is placed differently." in ran.out
    assert ran.err.count("spec.resources is ignored") == warning_count


@pytest.mark.parametrize("first", ["1.35", "1.36"])
def test_snapshots_that_disagree_get_a_warning(hostler, tmp_path, first):
    save([make_node("a")], tmp_path / "a.json", Release(first))
    save([make_pod()], tmp_path / "b.json", Release("1.36"))
    ran = hostler("explain", "-f", tmp_path, "-o", "json")
    assert ran.json["kubernetes_version"] == "1.36"
    assert ("Kubernetes 1.36 replaces an earlier snapshot's Kubernetes" in ran.err) == (first == "1.35")


@pytest.mark.parametrize("name", ["GangScheduling", "TopologyPlacementGenerator", "PodGroupPodsCount"])
def test_upstreams_pod_group_plugins_are_left_out_with_a_note(hostler, tmp_path, name):
    def checked(enabled):
        (tmp_path / "k.yaml").write_text(
            "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
            f"profiles: [{{plugins: {{multiPoint: {{enabled: [{enabled}]}}}}}}]"
        )
        return hostler("config", "check", tmp_path / "k.yaml", "-o", "json").json

    answer = checked(f"{{name: {name}}}")
    assert answer["profiles"] == checked("")["profiles"]
    assert any(f"enabling {name} has no effect" in note for note in answer["notes"])
