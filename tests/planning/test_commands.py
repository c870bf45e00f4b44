import json
from pathlib import Path

import pytest

from hostler.cli import main
from hostler.manifests import save
from hostler.testing import make_node, make_pod
from tests.planning.plans import group, read, replica, storage_class, workload

SAMPLES = Path(__file__).parents[3] / "shared/data/manifests"
NODES = [group("a", 1, zone="east"), group("b", 2, zone="east"), group("c", 4, zone="west")]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.freeze", lambda: None)
    save([*NODES, replica("p", "a", cpu=3), replica("q", "c", cpu=2)], "cluster.json")
    save([replica("new", cpu=6)], "pending.json")
    save([group("big", 2.5, 3, cpu=8)], "groups.json")
    Path("web.json").write_text(json.dumps(workload("Deployment", "web", 2)))

    def run(line):
        status = main(line.split())
        out, err = capsys.readouterr()
        return status, json.loads(out) if "-o json" in line and out else out + err

    return run


MOVE = {"pod": "default/p", "from": "a", "to": "b", "step": 1}
ADDITION = {"group": "big", "count": 1, "cost": 2.5, "nodes": ["big-new-1"]}
ANSWERS = {
    "capacity --of web.json": (0, {"copies": 3}, "3 more copies fit: 6 pods on 3 nodes."),
    "capacity --of pending.json": (1, {"copies": 0}, "The next stops at default/new-copy-1: 0/3 nodes"),
    "drain a": (0, {"moves": [MOVE], "blocked": []}, "Node a can go: 1 move, 0 blocked."),
    "drain --selector topology.kubernetes.io/zone=east": (1, {"nodes": ["a", "b"]}, "Insufficient cpu"),
    "drain --each": (1, {"moves": []}, "survives 4 of 5 losses"),
    "drain --each a b": (0, {"blocked": []}, "survives 2 of 2 losses"),
    "scale-up -f pending.json --node-groups groups.json": (
        0,
        {"add": [ADDITION | dict.fromkeys(["instance_type", "zone", "capacity_type"])], "pending": []},
        "Add 1 node at a cost of 2.5 for 1 pod; 0 left pending.",
    ),
    "scale-up -f pending.json --node-groups cluster.json": (1, {"add": []}, "a, b, c: Insufficient cpu"),
    "consolidate": (0, {"remove": ["c"], "saving": 4}, "1 of 3 nodes can go after 1 move, saving 4: c."),
    "consolidate -l topology.kubernetes.io/zone=east": (0, {"remove": ["b"], "moves": []}, "saving 2"),
}


@pytest.mark.parametrize(("line", "answer"), ANSWERS.items(), ids=ANSWERS)
def test_answers(run, line, answer):
    status, fields, text = answer
    as_json, as_table = run(f"{line} -f cluster.json -o json"), run(f"{line} -f cluster.json")
    assert (as_json[0], as_table[0]) == (status, status)
    assert {name: as_json[1][name] for name in fields} == fields
    assert text in as_table[1]


FAULTS = {
    "drain": "say what to drain",
    "drain d": "there is no node 'd'",
    "drain --each d": "there is no node 'd'",
    "drain -l a=b": "no node matches",
    "drain -l a=(": "--selector: cannot read",
    "drain a --by x": "--by goes with --each",
    "drain --each --by rack": "no node has the label 'rack'",
    "capacity --of groups.json": "groups.json: there is no pod to copy",
    "capacity --of web.json --limit 0": "the limit must be 1 or more",
    "scale-up --node-groups web.json": "web.json: there is no node group",
    "compare": "say what to compare",
}


@pytest.mark.parametrize(("line", "message"), FAULTS.items(), ids=FAULTS)
def test_faults(run, line, message):
    status, text = run(f"{line} -f cluster.json")
    assert (status, message in text) == (2, True), text


def test_a_release_that_runs_already_is_copied_in_full(run):
    assert run("capacity -f cluster.json -f web.json --of web.json -o json")[1]["copies"] == 2


def test_pods_that_stay_pending_are_not_passed_over_in_silence(run):
    warning = "keeps no room for pods that stay pending: default/new"
    assert warning in run("consolidate -f cluster.json -f pending.json")[1]
    assert warning not in run("scale-up -f cluster.json -f pending.json --node-groups groups.json")[1]


def test_compare(run):
    save([group("a", 1), group("b", 1), make_pod("p", cpu=1), make_pod("q", cpu=1)], "two.json")
    _, result = run("compare -f two.json --config default --config binpack -o json")
    figures = [
        (o["config"], o["placed_count"], o["nodes_used_count"], o["use"]["cpu"], o["cost"])
        for o in result["outcomes"]
    ]
    assert figures == [("default", 2, 2, 0.25, 2), ("binpack", 2, 1, 0.5, 1)]
    assert [sorted(each["nodes"]) for each in result["differences"]] == [["a", "b"]]
    status, text = run("compare -f two.json --config binpack")
    assert (status, "use of cpu 25.0% 50.0%" in " ".join(text.split())) == (0, True), text


@pytest.mark.skipif(not SAMPLES.exists(), reason="the sample manifests are absent")
@pytest.mark.parametrize("name", ["cassandra", "cockroachdb", "zookeeper-legacy-apis"])
def test_real_stateful_sets_count_all_replicas_or_name_the_cause(run, name):
    disks = storage_class()
    disks["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    nodes = [make_node(f"n{index}", cpu=8, memory="32Gi", zone="east") for index in range(3)]
    save(nodes, "bare.json")
    save(read(*nodes, disks), "disks.json")
    _, with_disks = run(f"capacity -f disks.json --of {SAMPLES / name}.yaml -o json")
    assert len(with_disks["pods"]) == 3 * with_disks["copies"] > 0
    _, bare = run(f"capacity -f bare.json --of {SAMPLES / name}.yaml -o json")
    has_own_class = name == "cassandra"
    assert (
        bare["copies"] > 0 if has_own_class else "unbound immediate PersistentVolumeClaims" in bare["message"]
    )
