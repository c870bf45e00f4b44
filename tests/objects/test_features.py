import re
from pathlib import Path

import pytest

from hostler import ClusterSnapshot, Features, FilterFailed, InputError, Settings, load_config
from hostler.objects import Node, Pod, from_data
from hostler.objects.releases import GATES, UNASKED_GATES


@pytest.mark.parametrize(
    ("version", "followed", "feature", "is_on"),
    [
        ("", "1.34", "PodLevelResources", True),
        ("1.33", "1.33", "PodLevelResources", False),
        ("1.33", "1.33", "SidecarHostPorts", True),
        ("v1.33.5-eks-113cf36", "1.33", "SidecarHostPorts", False),
        ("v1.33.6+k3s1", "1.33", "SidecarHostPorts", True),
        ("1.35.99", "1.35", "BalanceScoresChange", False),
        ("v1.36.0-rc.1", "1.36", "BalanceScoresChange", True),
        ("1.9", "1.32", "InPlacePodVerticalScaling", False),
        ("2.0", "1.37", "StorageCapacityScoring", True),
    ],
)
def test_a_version_brings_its_features(version, followed, feature, is_on):
    features = Features.of(version)
    assert (features.version, features.has(feature)) == (followed, is_on)


def test_what_is_not_followed_is_noted():
    assert not Features.of("1.32.0").notes
    assert "follows 1.37" in Features.of("1.40").notes[0]
    assert "GenericWorkload is on" in Features.of("1.36", {"GenericWorkload": True}).notes[0]
    with pytest.raises(KeyError):
        Features.of().has("Misspelt")


@pytest.mark.parametrize(
    ("gate", "is_on", "is_noted"),
    [
        ("DynamicResourceAllocation", False, True),
        ("DRAPrioritizedList", False, True),
        ("DRAPrioritizedList", True, False),
        ("PodLevelResources", False, False),
        ("SchedulerAsyncPreemption", True, True),
        ("RotateKubeletServerCertificate", False, True),
    ],
)
def test_a_gate_that_does_nothing_is_noted(gate, is_on, is_noted):
    notes = Features.of("1.34", {gate: is_on}).notes
    assert [f"{gate} has no effect" in note for note in notes] == [True] * is_noted


@pytest.mark.parametrize("gate", ["SchedulerAsyncPremption", "draextendedresource", "DRAScoring", "a b", ""])
def test_a_likely_misspelling_of_a_gate_is_refused(gate):
    with pytest.raises(InputError, match="is not a feature gate"):
        Features.of("1.34", {gate: True})


def test_the_unasked_gates_are_those_that_no_code_asks_for():
    root = Path(__file__).parents[2]
    source = "".join(
        path.read_text() for top in ("runtime", "plugins") for path in (root / top).rglob("*.py")
    )
    asked = re.findall(r'\.has\(\s*"(\w+)"', source)
    assert set().union(*GATES.values()).difference(asked) == set(UNASKED_GATES)


def test_settings_win_over_the_cluster():
    shown = {"NodeDeclaredFeatures": True, "DRAExtendedResource": True, "OfTheKubelet": True}
    features = Settings(feature_gates={"DRAExtendedResource": False}).for_cluster("v1.35.2", shown).features
    assert features == Features.of("1.35", {"NodeDeclaredFeatures": True})
    assert Settings(kubernetes_version="1.33").for_cluster("v1.35.2", shown).features.version == "1.33"


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ('kubernetes_version = "latest"', "c.toml: settings: 'latest' is not a Kubernetes version"),
        ("feature_gates.PodLevelResource = false", "did you mean 'PodLevelResources'"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, line, error):
    (tmp_path / "c.toml").write_text(f"version = 1\n[settings]\n{line}\n")
    with pytest.raises(InputError, match=error):
        load_config(tmp_path / "c.toml")


def test_two_versions_count_one_pod_differently_in_one_process():
    node = from_data(Node, {"metadata": {"name": "n"}, "status": {"allocatable": {"cpu": "3", "pods": "9"}}})
    spec = {"containers": [{"name": "c"}], "resources": {"requests": {"cpu": "2"}}}
    placed = from_data(Pod, {"metadata": {"name": "a"}, "spec": spec | {"nodeName": "n"}})
    pending = from_data(Pod, {"metadata": {"name": "b"}, "spec": spec})
    old, new = (
        ClusterSnapshot([node, placed], settings=Settings(kubernetes_version=v)) for v in ("1.33", "1.34")
    )
    old.schedule_pod(pending, "n")
    assert (old.node("n").free("cpu"), new.node("n").free("cpu")) == (3000, 1000)
    with pytest.raises(FilterFailed, match="Insufficient cpu"):
        new.schedule_pod(pending, "n")
