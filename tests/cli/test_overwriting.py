"""No output takes an input's place, and no report is lost."""

import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from hostler.errors import InputError
from hostler.manifests import save
from hostler.testing import make_node, make_pod
from tests.cli.test_report import data_of

EXAMPLES = Path(__file__).parents[2] / "examples"
TYPED = "# by hand\n{apiVersion: v1, kind: Node, metadata: {name: a}}\n"
KUBECONFIG = """
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: u, user: {tokenFile: token}}]
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", "kubeconfig")
    monkeypatch.setattr(
        "hostler.cluster.kubernetes.KubernetesCluster.connect", Mock(side_effect=AssertionError)
    )
    Path("folder").mkdir()
    for name in "in.yaml", "folder/in.yaml", "token":
        Path(name).write_text(TYPED)
    Path("kubeconfig").write_text(KUBECONFIG)
    os.symlink("in.yaml", "soft")
    os.link("in.yaml", "hard")
    save([make_node("a"), *(make_pod(f"p{n}") for n in range(100))], "state.json")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


REFUSED = {
    "simulate -f in.yaml --save in.yaml": "--save -f",
    "simulate -f in.yaml --save=folder/../in.yaml": "--save -f",
    "simulate -f in.yaml --save soft": "--save -f",
    "simulate -f hard --report in.yaml": "--report -f",
    "simulate -f folder --save folder/in.yaml": "--save -f",
    "simulate -f state.json --report state.json": "--report -f",
    "simulate -f state.json --config in.yaml --save in.yaml": "--save --config",
    "simulate -f state.json --report new --save ./new": "--save --report",
    "simulate --kubeconfig kubeconfig --save kubeconfig": "--save --kubeconfig",
    "snapshot kubeconfig --kubeconfig kubeconfig": "FILE --kubeconfig",
    "snapshot kubeconfig --context c": "FILE kubeconfig",
    "snapshot token --context c": "FILE kubeconfig",
    "capacity -f state.json --of in.yaml --report in.yaml": "--report --of",
    "rollout -f state.json --apply folder --report folder/in.yaml": "--report --apply",
    "load --mix in.yaml --report in.yaml": "--report --mix",
    "replay in.yaml token --report token": "--report PODS",
    "scale-up -f state.json --node-groups in.yaml --report in.yaml": "--report --node-groups",
    "overview -f state.json --instance-types in.yaml --report in.yaml": "--report --instance-types",
    "simulate -f state.json --report in.yaml": "--report not Hostler",
    "simulate -f state.json --report absent/r.html": "--report folder exists",
    "simulate -f state.json --save absent/r.json": "--save folder exists",
    "simulate -f state.json --save folder": "--save folder exists",
    f"simulate -f state.json --report {'r' * 300}": "--report cannot written",
}


@pytest.mark.parametrize("line", REFUSED, ids=lambda line: line[:70])
def test_it_is_refused_before_the_work(hostler, line):
    before, ran = contents(), hostler(*line.split())
    assert (ran.status, ran.out, contents()) == (2, "", before)
    assert all(word in ran.err for word in REFUSED[line].split()), ran.err


def test_a_file_on_standard_input_is_an_input(hostler, monkeypatch):
    with open("in.yaml") as file:
        monkeypatch.setattr("sys.stdin", file)
        assert "-f (standard input)" in hostler("simulate", "-f", "-", "--save", "in.yaml").err


@pytest.mark.parametrize(
    ("name", "addition"), [("s.json", ('"items"', '"x":1,"items"')), ("s.yaml", ("\n", " # x\n"))]
)
def test_only_a_saved_state_is_carried_on(hostler, name, addition):
    hostler(
        "simulate", "-f", EXAMPLES / "rollout/cluster.yaml", "--kubernetes-version", "1.33", "--save", name
    )
    for _ in range(2):
        assert hostler("simulate", "-f", name, "--save", name).status == 0
    Path(name).write_text(Path(name).read_text().replace(*addition, 1))
    assert hostler("simulate", "-f", name, "--save", name).status == 2


def test_only_a_report_replaces_a_report(hostler):
    Path("r.html").touch()
    flags = "--report", "--report", "--save"
    assert [hostler("simulate", "-f", "state.json", flag, "r.html").status for flag in flags] == [0, 0, 2]


def test_a_report_tells_of_a_save_that_failed(hostler, monkeypatch):
    monkeypatch.setattr("hostler.manifests.save", Mock(side_effect=InputError("s.json: the disk is full")))
    ran = hostler("simulate", "-f", "state.json", "--save", "s.json", "--report", "r.html")
    data = data_of(Path("r.html"))
    assert (ran.status, data["is_yes"], data["messages"]["failure"]) == (
        2,
        False,
        ["s.json: the disk is full"],
    )


@pytest.mark.parametrize("line", ["simulate", "explain -o json"])
def test_a_report_outlasts_a_closed_pipe(line):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "hostler", *line.split(), "-f", "state.json", "--report", "r.html"]
    with open(writer, "wb") as pipe:
        assert subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, timeout=60).returncode == 141
    assert data_of(Path("r.html"))["is_yes"]


def test_a_plugins_source_is_an_input(hostler):
    Path("rule.py").write_text(source := "from hostler import Plugin\n")
    ran = hostler("simulate", "--save", "rule.py", objects=[make_node("a")])
    assert (ran.status, "Python source" in ran.err, Path("rule.py").read_text()) == (2, True, source)
