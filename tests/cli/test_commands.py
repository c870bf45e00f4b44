from pathlib import Path

import pytest

from hostler.testing import make_node, make_pod
from tests.planning.test_simulate import SET

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the sample data is absent")

CROWDED = [make_node("a"), make_pod("first", cpu=3), make_pod("second", cpu=3)]


def test_simulate_says_no_when_a_pod_stays_pending(hostler):
    ran = hostler("simulate", "-o", "json", objects=CROWDED)
    assert (ran.status, ran.json["placed"]) == (1, [{"pod": "default/first", "node": "a"}])
    assert [each["pod"] for each in ran.json["pending"]] == ["default/second"]
    assert (ran.json["preempted"], ran.json["summary"]["pending_count"]) == ([], 1)


def test_a_manifest_without_nodes_gets_a_hint(hostler):
    assert "the input has no nodes" in hostler("explain", objects=[make_pod()]).err


def test_what_simulate_saves_is_input(hostler, tmp_path):
    hostler("simulate", "--save", tmp_path / "after.yaml", objects=CROWDED)
    saved = hostler("explain", "-f", tmp_path / "after.yaml")
    assert saved == hostler("explain", "--after-simulate", objects=CROWDED)
    assert saved.status == 1
    assert "needs 3 CPU, most free is 1 of 4 on a" in saved.out
    assert "1. add a node like a" in saved.out


def test_a_long_table_is_summarised_unless_all_is_asked(hostler):
    objects = [make_node("a"), *(make_pod(f"web-{n}") for n in range(60))]
    assert hostler("simulate", objects=objects).out.splitlines()[1].split() == ["default/web-*", "60", "a"]
    assert hostler("simulate", "--all", objects=objects).out.count("default/web-") == 60


def test_the_seed_breaks_ties(hostler):
    objects = [*(make_node(f"n{n}") for n in range(50)), make_pod()]
    runs = [hostler("simulate", "-o", "json", "--seed", seed, objects=objects).out for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


def test_explain_shows_scores_once_for_replicas(hostler):
    ran = hostler("explain", objects=CROWDED)
    assert (ran.status, ran.out.count("TOTAL")) == (0, 1)
    assert "default/first: fits 1 of 1 node, and would go to a" in ran.out
    assert "default/second" in ran.out


def test_explain_refuses_an_unknown_pod_before_it_prints(hostler):
    ran = hostler("explain", "default/frist", "-o", "json", objects=CROWDED)
    assert (ran.status, ran.out) == (2, "")
    assert "did you mean 'default/first'?" in ran.err


@pytest.mark.parametrize(("names", "pods"), [([], ["db-1", "db-2"]), (["db-2"], ["db-2"])])
def test_explain_covers_replicas_that_were_never_made(hostler, tmp_path, names, pods):
    (tmp_path / "set.yaml").write_text(SET)
    arguments = "--after-simulate", "-o", "json", "-f", tmp_path / "set.yaml"
    found = hostler("explain", *names, *arguments, objects=[make_node()]).json["pods"]
    assert [each["pod"].removeprefix("default/") for each in found] == pods
    assert found[-1]["message"] == "waiting on default/db-1"


def test_load_reports_its_figures(hostler):
    ran = hostler("load", "--shape", "spread", "--nodes", 6, "--pods", 50, "-o", "json")
    assert (ran.status, ran.json["placed_count"], ran.json["pending_count"]) == (0, 50, 0)
    assert ran.json["pods_per_second"] > 0
    assert 0 < ran.json["latency_ms"]["p50"] <= ran.json["latency_ms"]["p99"]
    full = hostler("load", "--nodes", 1, "--pods", 120)
    assert (full.status, "pending  10" in full.out) == (1, True)


@needs_data
def test_online_boutique_fits_on_eks(hostler):
    files = "-f", DATA / "dumps/eks-1.22-nodes.json", "-f", DATA / "manifests/online-boutique.yaml"
    ran = hostler("simulate", *files, "-o", "json")
    assert (ran.status, len(ran.json["placed"])) == (0, 12)


@needs_data
def test_a_dumps_pending_pod_gets_the_sentence_that_kube_scheduler_wrote(hostler):
    (found,) = hostler("explain", "-f", DATA / "dumps/minikube-1.34", "-o", "json").json["pods"]
    sentence = "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector."
    assert found["message"].startswith(sentence)


@needs_data
def test_argocd_needs_a_third_worker(hostler):
    files = "-f", DATA / "dumps/kind-1.20-nodes.json", "-f", DATA / "manifests/argocd-ha.yaml"
    found = hostler("explain", "--after-simulate", *files, "-o", "json").json["pods"]
    assert sorted(each["pod"].split("-")[3] for each in found) == ["haproxy", "server"]
    for each in found:
        assert {blocker["plugin"] for blocker in each["blockers"]} == {"InterPodAffinity", "TaintToleration"}
        assert ["add a node like kind-worker"] in [remedy["changes"] for remedy in each["remedies"]]
