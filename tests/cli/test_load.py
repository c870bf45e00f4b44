import pytest

from hostler.testing import make_node, make_pod
from tests.load.test_mix import EXAMPLE

SMALL = "--nodes", 10, "--pods", 30


def test_a_mix_runs_under_each_config(hostler):
    arguments = "load", "--mix", EXAMPLE, *SMALL, "--config", "default", "--config", "binpack"
    ran = hostler(*arguments, "-o", "json")
    results = [ran.json, *ran.json["others"]]
    assert [(each["config"], each["placed_count"], each["error_count"]) for each in results] == [
        ("default", 30, 0),
        ("binpack", 30, 0),
    ]
    for each in results:
        [bind] = [row for row in each["plugins"] if row["point"] == "bind"]
        assert (bind["plugin"], bind["calls"], bind["total_s"] > 0) == ("DefaultBinder", 30, True)
    lines = [line.split() for line in hostler(*arguments).out.splitlines()]
    assert lines[1:3] == [["default", "binpack"], ["placed", "30", "30"]]


def test_a_shape_says_why_pods_stay_pending(hostler):
    arguments = "load", "--nodes", 1, "--pods", 112
    assert "2  default/basic-110  Too many pods" in hostler(*arguments).out
    found = hostler(*arguments, "-o", "json").json
    assert (found["others"], found["error_count"], found["causes"][0]["count"]) == ([], 0, 2)


def test_files_are_the_cluster_of_a_mix(hostler, tmp_path):
    (tmp_path / "pod.yaml").write_text(
        "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}"
    )
    cluster = [make_node(pods=2), make_pod(node_name="node")]
    ran = hostler("load", "--mix", tmp_path / "pod.yaml", *SMALL, "-o", "json", objects=cluster)
    assert (ran.status, ran.json["placed_count"]) == (1, 19)


def test_a_search_shows_its_runs(hostler):
    ran = hostler("load", *SMALL, "--target-p99-ms", 1e9, "-o", "json")
    search = ran.json["search"]
    assert (ran.status, [run["holds"] for run in search["runs"]]) == (0, [None, True])
    assert search["rate_per_s"] == search["runs"][0]["report"]["pods_per_second"]
    full = hostler(
        "load",
        "--nodes",
        1,
        "--pods",
        111,
        "--target-p99-ms",
        10,
        "--config",
        "default",
        "--config",
        "binpack",
    )
    assert (full.status, full.out.count("because pods stay pending")) == (1, 2)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--mix", "absent.yaml"], "absent.yaml"),
        (["--mix", EXAMPLE, "--shape", "basic"], "--mix or --shape"),
        (["--mix", EXAMPLE, "--kubeconfig", "absent"], "only on the embedded cluster"),
        (["--mix", EXAMPLE, "--nodes", 0], "1 node or more"),
        (["-f", EXAMPLE], "give the workloads with --mix"),
        (["--target-p99-ms", 5, "--rate", 5], "not both"),
        (["--target-p99-ms", 0], "above 0"),
        (["--config", "default", "--config", "absent.toml"], "absent.toml"),
        (["--config", "default", "--config", "binpack", "--report", "load.html"], "one run"),
    ],
)
def test_bad_usage_is_refused_before_any_run(hostler, arguments, error):
    ran = hostler("load", *arguments)
    assert (ran.status, ran.out, error in ran.err) == (2, "", True)
