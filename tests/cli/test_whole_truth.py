"""No form of an answer looks better than another: a report has all that the terminal said."""

import json
import re
from pathlib import Path

import pytest

from hostler.cli.app import COMMANDS, make_app
from hostler.manifests import save
from hostler.testing import make_node, make_pod
from tests.cli.test_answer import OPERATOR
from tests.cli.test_report import BROKEN, data_of, rows_of
from tests.manifests.samples import manifest, template, workload
from tests.planning.plans import replica

CLUSTER = "-f cluster.json -f budget.json"
RUNS = {
    "explain": [f"--after-simulate -f classless.json {CLUSTER}"],
    "simulate": [f"-f classless.json {CLUSTER}"],
    "defragment": [CLUSTER],
    "rollout": [f"--apply giant.json {CLUSTER}"],
    "capacity": [f"--of giant.json {CLUSTER}"],
    "drain": [f"a b {CLUSTER}", f"--each {CLUSTER}"],
    "upgrade": [f"a b {CLUSTER}"],
    "overview": [f"-f operator.yaml {CLUSTER}"],
    "outage": [f"a b {CLUSTER}", f"--each {CLUSTER}"],
    "audit": [CLUSTER],
    "scale-up": [f"--node-groups spare.json {CLUSTER}"],
    "consolidate": [f"-f operator.yaml {CLUSTER}"],
    "load": ["--mix giant.json -f cluster.json -f operator.yaml --nodes 2 --pods 3"],
    "replay": ["nodes.csv pods.csv", "nodes.csv jobs.csv"],
}
"""Each gives warnings, and a no if the command has one."""


def classless(name):
    return workload("StatefulSet", name, template=template(name, priorityClassName="absent"))


def budget(**spec):
    return manifest("PodDisruptionBudget", "web", spec={"selector": {"matchLabels": {"app": "web"}}, **spec})


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pods = [replica("web", "a", cpu=1, labels={"app": "web"}), make_pod("bare", node_name="b", cpu=1)]
    save([make_node("a"), make_node("b"), *pods], "calm.json")
    save([make_node("a"), make_node("b"), *pods, make_pod("huge", cpu=99)], "cluster.json")
    save([make_pod("giant", cpu=99)], "giant.json")
    save([make_node("c")], "spare.json")
    texts = {
        "classless.json": json.dumps(classless("db")),
        "budget.json": json.dumps(budget(maxUnavailable=0)),
        "operator.yaml": OPERATOR,
        "broken.toml": BROKEN,
        "nodes.csv": "sn,cpu_milli,memory_mib,gpu,model\na,8000,1024,2,T4\n",
        "pods.csv": "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\np,1,1,1,500,A10\nq,1,1,1,500,\n",
        "jobs.csv": "job_id,submission_time,duration,num_gpu\nsmall,0,60,1\nlarge,0,60,64\n",
    }
    for name, text in texts.items():
        Path(name).write_text(text)


def untold(ran, data):
    """The lines of standard error that are not among the messages."""
    said = [re.sub(r"^(warning|note|error): ", "", text) for text in ran.err.splitlines()]
    told = {text for lines in data["messages"].values() for text in lines}
    return {re.sub("hunter2|me:hunter2", "***", text) for text in said} - told


def test_every_command_with_a_report_is_tried():
    app, names = make_app(), [name for group in COMMANDS.values() for name in group]
    leaves = [name for name in names if app[name].default_command]
    flags = {name: {each.name for each in app[name].assemble_argument_collection()} for name in leaves}
    assert {name for name in leaves if "--report" in flags[name]} == set(RUNS)


@pytest.mark.parametrize("line", [f"{name} {each}" for name, lines in RUNS.items() for each in lines])
def test_a_report_has_all_that_the_terminal_said(hostler, line):
    arguments = *line.split(), "--config", "broken.toml"
    ran = hostler(*arguments, "--report", "r.html")
    assert ran.status == (0 if line.startswith("replay") else 1), ran.err
    data = data_of(Path("r.html"))
    assert "warning: " in ran.err
    assert untold(ran, data) == {"wrote the report r.html"}
    as_json = hostler(*arguments, "-o", "json")
    assert untold(as_json, as_json.json) == set()
    assert data["is_yes"] == as_json.json["is_yes"] == (ran.status == 0)
    assert hostler(*arguments, "-o", "markdown").out.startswith("### ❌" if ran.status else "### ⚠️")
    cells = [str(cell) for table in data["tables"] for row in table["rows"] for cell in row]
    shown = " ".join([data["verdict"], *data["remarks"], *cells])
    for reason in re.findall(r"0/\d+ nodes are available.*|it has no controller.*|default/[\w-]+", ran.out):
        assert reason in shown


def test_a_workload_that_cannot_make_its_pods_is_in_the_verdict(hostler):
    ran = hostler("simulate", "-f", "calm.json", "-f", "classless.json", "--report", "r.html")
    data = data_of(Path("r.html"))
    assert (ran.status, data["is_yes"], data["figures"]["Failures"]) == (1, False, 1)
    assert data["verdict"].startswith("1 failure: default/db. Placed 0 pods")
    assert data["verdict"] in ran.out
    assert ("absent" in data["messages"]["failure"][0], data["messages"]["warning"]) == (True, [])


def test_warnings_that_the_terminal_only_counts_are_all_there(hostler):
    Path("many.json").write_text(json.dumps([classless(f"db{n}") for n in range(45)]))
    ran = hostler("explain", "--after-simulate", "-f", "calm.json", "-f", "many.json", "--report", "r.html")
    assert "warning: and 5 more" in ran.err
    assert len(data_of(Path("r.html"))["messages"]["failure"]) == 45


@pytest.mark.parametrize(
    "line", ["drain a", "drain --each a", "upgrade a", "consolidate", "defragment -f wide.json"]
)
def test_an_ignored_budget_is_named_in_every_form(hostler, line):
    save([make_pod("wide", cpu=4)], "wide.json")
    arguments = *line.split(), "-f", "calm.json", "-f", "budget.json", "--ignore", "budget"
    ran, found = hostler(*arguments, "--report", "r.html"), hostler(*arguments, "-o", "json").json
    data, reason = data_of(Path("r.html")), "disruption budget default/web allows no eviction"
    assert (ran.status, found["ignored"]) == (0, ["budget"])
    assert data["grade"]["caveat"].endswith("checks turned off")
    assert found["overridden"] == [{"pod": "default/web", "ignored": "budget", "reason": reason}]
    assert rows_of(data, "Pods that only --ignore lets go") == [["default/web", reason]]
    for text in ran.out, hostler(*arguments, "-o", "markdown").out, data["verdict"]:
        assert "This ignores disruption budgets." in text
    assert reason in ran.out


def test_a_budget_that_allows_the_first_eviction_is_named_but_not_overridden(hostler):
    Path("budget.json").write_text(json.dumps(budget(maxUnavailable=1)))
    out = hostler("drain", "a", "-f", "calm.json", "-f", "budget.json", "--ignore", "budget").out
    assert ("were not consulted: default/web." in out, "OVERRIDDEN" in out) == (True, False)


@pytest.mark.parametrize(
    ("line", "name", "words"),
    [
        ("drain b --ignore no-controller", "no-controller", "pods that nothing replaces"),
        ("upgrade a --allow-pending", "pending", "pods that wait"),
        ("explain -f operator.yaml --allow-unchecked", "unchecked", "1 unchecked object"),
        ("audit --check same-node", "checks", "checks"),
    ],
)
def test_so_is_any_flag_that_weakens_a_yes(hostler, line, name, words):
    arguments = *line.split(), "-f", "calm.json"
    assert re.search(f"This ignores .*{words}", hostler(*arguments).out)
    assert hostler(*arguments, "-o", "json").json["ignored"] == [name]


def test_a_refused_drain_frames_only_the_node_that_blocks_and_claims_no_move(hostler):
    ran = hostler("drain", "a", "b", "-f", "calm.json", "-f", "spare.json", "--report", "r.html")
    data = data_of(Path("r.html"))
    assert data["verdict"] == "Nodes a, b cannot go: 1 pod blocked."
    assert (data["map"]["marked"], data["map"]["meaning"]) == (["b"], "has a pod that blocks the drain")
    assert "COULD MOVE" in ran.out
    assert "drained" not in ran.out + json.dumps(data)


def test_compare_does_not_hide_the_failures_of_its_simulations(hostler):
    arguments = "compare", "--config", "binpack", "-f", "calm.json", "-f", "classless.json"
    ran = hostler(*arguments)
    assert re.search(r"^failures +1 +1$", ran.out, re.MULTILINE)
    assert re.findall(r"warning: with (\w+): .*absent", ran.err) == ["default", "binpack"]
    assert [len(each["failures"]) for each in hostler(*arguments, "-o", "json").json["outcomes"]] == [1, 1]


def test_explain_after_a_simulation_that_failed_is_a_no(hostler):
    ran = hostler("explain", "--after-simulate", "-f", "calm.json", "-f", "classless.json")
    assert (ran.status, "1 failure: default/db." in ran.out) == (1, True)
    assert (
        hostler("explain", "bare", "--after-simulate", "-f", "calm.json", "-f", "classless.json").status == 0
    )
