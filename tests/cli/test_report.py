"""What a report holds. tests/browser/ looks at it."""

import gzip
import json
import re
from base64 import b64decode

from hostler.manifests import save
from hostler.testing import make_node, make_pod

OBJECTS = [make_node("a"), make_pod("web", cpu=1), make_pod("giant", cpu=20)]


def data_of(report):
    packed = re.search(r'<script id="data"[^>]*>([^<]+)', report.read_text("utf-8"))[1]
    return json.loads(gzip.decompress(b64decode(packed)))


def test_a_report_explains_placed_and_pending_pods_and_leaves_the_answer_alone(hostler, tmp_path):
    ran = hostler("simulate", "-o", "json", "--report", file := tmp_path / "r.html", objects=OBJECTS)
    assert (ran.status, ran.json["placed"]) == (1, [{"pod": "default/web", "node": "a"}])
    data = data_of(file)
    assert data["nodes"]["requested"]["cpu"] == [1000]
    assert data["figures"]["Decided as Kubernetes"] == "1.34"
    homes = {each["pod"]: each["current_node"] for each in data["explain"]}
    assert homes == {"default/giant": None, "default/web": "a"}


def test_a_report_that_could_not_be_written_is_refused_before_the_work(hostler, tmp_path):
    ran = hostler("simulate", "--report", tmp_path / "absent/r.html", objects=OBJECTS)
    assert (ran.status, ran.out) == (2, "")
    assert "a folder that exists" in ran.err


def test_explain_reports_blockers_beside_its_json(hostler, tmp_path):
    ran = hostler("explain", "giant", "-o", "json", "--report", file := tmp_path / "r.html", objects=OBJECTS)
    data = data_of(file)
    assert (ran.status, data["verdict"]) == (1, "0 of 1 pod would get a node.")
    assert data["tables"]["What is in the way"][0]["blocker"] == ran.json["pods"][0]["blockers"][0]["detail"]
    assert data["pending"]["count"] == 1


def test_scale_up_reports_the_pods_that_it_helps(hostler, tmp_path):
    save([make_node("large", cpu=32)], groups := tmp_path / "groups.json")
    hostler("scale-up", "--node-groups", groups, "--report", file := tmp_path / "r.html", objects=OBJECTS)
    assert [row["pod"] for row in data_of(file)["tables"]["Helped"]] == ["default/giant"]
