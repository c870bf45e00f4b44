"""What a report holds. tests/browser/ looks at it."""

import gzip
import json
import re
import shlex
from base64 import b64decode
from datetime import UTC, datetime
from importlib.metadata import version
from unittest.mock import AsyncMock

from hostler import Plugin
from hostler.manifests import save
from hostler.objects.features import Release
from hostler.testing import make_node, make_pod

OBJECTS = [make_node("a"), make_pod("web", cpu=1), make_pod("giant", cpu=20)]
BROKEN = """
version = 1
[[profiles]]
[profiles.plugins.Broken]
use = "tests.cli.test_report:Broken"
on_error = "ignore"
"""


def data_of(report):
    packed = re.search(r'<script id="data"[^>]*>([^<]+)', report.read_text("utf-8"))[1]
    return json.loads(gzip.decompress(b64decode(packed)))


def rows_of(data, title):
    return next(table["rows"] for table in data["tables"] if table["title"] == title)


def test_a_report_explains_placed_and_pending_pods_and_leaves_the_answer_alone(hostler, tmp_path):
    ran = hostler("simulate", "-o", "json", "--report", file := tmp_path / "r.html", objects=OBJECTS)
    assert (ran.status, ran.json["placed"]) == (1, [{"pod": "default/web", "node": "a"}])
    data = data_of(file)
    assert data["nodes"]["requested"]["cpu"] == [1000]
    homes = {each["pod"]: each["current_node"] for each in data["explain"]}
    assert homes == {"default/giant": None, "default/web": "a"}


def test_explain_reports_blockers_beside_its_json(hostler, tmp_path):
    ran = hostler("explain", "giant", "-o", "json", "--report", file := tmp_path / "r.html", objects=OBJECTS)
    data = data_of(file)
    assert (ran.status, data["verdict"]) == (1, "0 of 1 pod would get a node.")
    assert rows_of(data, "What is in the way")[0][1] == ran.json["pods"][0]["blockers"][0]["detail"]
    assert data["pending"]["count"] == 2


def test_scale_up_reports_the_pods_that_it_helps(hostler, tmp_path):
    save([make_node("large", cpu=32)], groups := tmp_path / "groups.json")
    hostler("scale-up", "--node-groups", groups, "--report", file := tmp_path / "r.html", objects=OBJECTS)
    assert [pod for pod, _ in rows_of(data_of(file), "Pods that would start")] == ["default/giant"]


def test_pods_that_explain_was_not_asked_about_are_still_pending(hostler, tmp_path):
    assert hostler("explain", "web", "--report", file := tmp_path / "r.html", objects=OBJECTS).status == 0
    assert data_of(file)["pending"]["count"] == 2


def test_it_says_what_was_asked(hostler, tmp_path):
    (folder := tmp_path / "it's here").mkdir()
    save(OBJECTS, folder / "cluster.json")
    save([make_pod("copy", cpu=1)], of := tmp_path / "of.json")
    arguments = ["capacity", "-f", folder, "--of", of, "--config", "binpack", "--kubernetes-version", "1.33"]
    hostler(*(arguments := [*map(str, arguments), f"--report={tmp_path}/r.html"]))
    asked = data_of(tmp_path / "r.html")["asked"]
    assert shlex.split(asked["command_line"]) == ["hostler", *arguments]
    assert dict(asked["inputs"]) == {
        "-f": f"the folder {folder}",
        "--of": str(of),
        "--config": "the bundled profile binpack",
    }
    assert (asked["hostler_version"], asked["kubernetes_version"]) == (version("hostler"), "1.33")
    assert abs((datetime.now(UTC) - datetime.fromisoformat(asked["date"])).total_seconds()) < 600


def test_it_names_a_live_cluster_and_none_of_its_credentials(hostler, tmp_path, monkeypatch):
    monkeypatch.setattr("hostler.cli.inputs.read_cluster", AsyncMock(return_value=(OBJECTS, Release())))
    (config := tmp_path / "kubeconfig").write_text("""
        current-context: prod
        contexts: [{name: prod, context: {cluster: c, user: u}}]
        clusters: [{name: c, cluster: {server: "https://me:hunter2@127.0.0.1:6443"}}]
        users: [{name: u, user: {token: hunter2}}]
    """)
    hostler("overview", "--kubeconfig", config, "--report", file := tmp_path / "r.html")
    assert ["cluster", f"127.0.0.1:6443, from {config}: context 'prod'"] in data_of(file)["asked"]["inputs"]
    assert "hunter2" not in json.dumps(data_of(file))


class Broken(Plugin):
    def filter(self, pod, node):
        raise OSError("no answer from https://me:hunter2@127.0.0.1/load?api_key=hunter2&x=1")


def test_a_plugins_failure_is_told_without_the_credentials_in_its_url(hostler, tmp_path):
    (config := tmp_path / "c.toml").write_text(BROKEN)
    arguments = "--config", config, "-o", "markdown", "--report", (file := tmp_path / "r.html")
    ran = hostler("simulate", *arguments, objects=OBJECTS[:2])
    assert (ran.status, "going on after a plugin's error" in ran.err) == (0, True)
    assert "https://***@127.0.0.1/load?api_key=***&x=1" in data_of(file)["messages"]["warning"][0]
    assert "hunter2" not in json.dumps(data_of(file)) + ran.out
