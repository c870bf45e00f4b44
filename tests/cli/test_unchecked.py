"""No command says yes to what it did not check."""

import json

import pytest

from tests.manifests.samples import manifest, pod, template
from tests.plugins.queues import teams

NODE = manifest("Node", "n1", status={"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "10"}})
ROLLOUT = {
    "apiVersion": "argoproj.io/v1alpha1",
    "kind": "Rollout",
    "metadata": {"name": "web"},
    "spec": {"template": template()},
}
NEED_NODES = ["simulate", "explain", "drain --each", "consolidate", "capacity --of pod.json"]
COMMANDS = [*NEED_NODES, "scale-up --node-groups node.json", "compare --config binpack"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in {"node": NODE, "pod": pod(), "rollout": ROLLOUT, "both": [pod(), ROLLOUT]}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))


@pytest.mark.parametrize("command", COMMANDS)
def test_an_unchecked_object_makes_the_answer_no(hostler, command):
    arguments = [*command.split(), "-o", "json", "-f", "node.json"]
    refused = hostler(*arguments, "-f", "rollout.json")
    allowed = hostler(*arguments, "-f", "rollout.json", "--allow-unchecked")
    whole = hostler(*arguments)
    assert (refused.status, allowed.status, whole.status) == (1, 0, 0)
    assert "--allow-unchecked" in refused.err
    assert "Rollout default/web" in allowed.err
    assert refused.json["unchecked"] == allowed.json["unchecked"] == ["Rollout default/web"]
    assert "unchecked" not in whole.json


def test_so_does_one_in_a_commands_own_file(hostler):
    assert hostler("capacity", "-f", "node.json", "--of", "both.json").status == 1


@pytest.mark.parametrize("command", NEED_NODES)
def test_no_nodes_is_an_error(hostler, command):
    ran = hostler(*command.split(), "-f", "pod.json")
    assert ran.status == 2
    assert "no nodes" in ran.err
    assert not ran.out


def test_a_cluster_can_be_scaled_up_from_nothing(hostler):
    ran = hostler("scale-up", "-f", "pod.json", "--node-groups", "node.json", "-o", "json")
    assert ran.status == 0
    assert ran.json["add"][0]["count"] == 1


@pytest.mark.parametrize(("config", "status", "warns"), [("default", 0, True), ("batch", 1, False)])
def test_a_profile_that_ignores_the_inputs_queues_says_so(hostler, config, status, warns):
    objects = [*teams.nodes(1), teams.flavor(), *teams.kueue("a", 0), *teams.pods("a")]
    ran = hostler("simulate", "--config", config, objects=objects)
    assert (ran.status, "does not follow the quotas of the queues a" in ran.err) == (status, warns)
