import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from hostler.testing import make_node
from tests.browser.scenes import NODES, PODS, details, tile
from tests.manifests.samples import template, workload

WHAT_IF = Path(__file__).parents[2] / "examples/what-if"


def test_a_report_needs_nothing_but_its_file(page, report):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := report("simulate", objects=[*NODES, *PODS]))
    expect(page.locator("#verdict")).to_contain_text("Placed 1 pod on 1 of 3 nodes")
    page.locator("#pending").get_by_role("link", name="default/giant").click()
    expect(details(page)).to_contain_text("Needs 20 CPU")
    details(page).get_by_role("link", name="large").first.click()
    details(page).get_by_role("link", name="default/web").click()
    expect(details(page)).to_contain_text("Scores on its own node")
    assert requests == [address]


def test_a_cause_leaves_out_preemption_and_keeps_the_rest(page, report):
    page.goto(report("simulate", objects=NODES))
    preemption = "still not schedulable, preemption: 0/3 nodes are available: 3 Preemption is not helpful."
    message = f"0/3 nodes are available: 3 Insufficient a.b/gpu. {preemption} Claim c has no class."
    assert page.evaluate("text => gist(text)", message) == "3 Insufficient a.b/gpu. Claim c has no class."


PLANS = {
    "capacity --of release.yaml": ("2 more copies fit", "east-2"),
    "drain --each --no-wait": ("survives 5 of 6 losses", "zone east"),
    "scale-up -f batch.yaml --node-groups node-groups.yaml": ("Add 1 node", "0.68"),
    "consolidate": ("3 of 4 nodes can go", "default/queue-1"),
}


@pytest.mark.parametrize("command", PLANS)
def test_a_planner_reports_its_answer(page, report, command, monkeypatch):
    monkeypatch.chdir(WHAT_IF)
    verdict, in_tables = PLANS[command]
    page.goto(report(*command.split(), "-f", "cluster.yaml"))
    expect(page.locator("#verdict")).to_contain_text(verdict)
    expect(page.locator("#tables")).to_contain_text(in_tables)
    expect(tile(page, "Nodes")).to_have_text("4")


def test_a_failure_and_what_was_asked_are_on_the_first_screen(page, report, tmp_path):
    stateful_set = workload("StatefulSet", template=template(priorityClassName="absent"))
    (file := tmp_path / "the set.json").write_text(json.dumps(stateful_set))
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(report("simulate", "-f", file, objects=NODES))
    expect(page.locator("#answer")).to_have_text("No")
    expect(page.locator("#verdict")).to_contain_text("1 failure: default/web")
    failure = page.locator("#messages .failure").get_by_text("absent")
    expect(failure).to_be_in_viewport()
    assert failure.bounding_box()["y"] < page.locator("#map").bounding_box()["y"]
    expect(page.locator("#figures .failure")).to_have_text("Failures1")
    expect(page.locator("#asked")).to_be_in_viewport()
    for text in f"hostler simulate -f '{file}'", "Kubernetes 1.34", "UTC", "by Hostler":
        expect(page.locator("#asked")).to_contain_text(text)


def test_a_yes_says_what_it_ignored(page, report):
    flags = "--no-wait", "--ignore", "budget", "-f", WHAT_IF / "cluster.yaml"
    page.goto(report("drain", "east-1", "east-2", *flags))
    expect(page.locator("#answer")).to_contain_text("Yes with checks turned off")
    expect(page.locator("#verdict")).to_contain_text("This ignores disruption budgets.")
    expect(page.locator("#tables .failure")).to_contain_text("disruption budget default/web")


def test_a_refused_drain_is_shown_as_not_done(page, report):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(report("drain", "east-1", "east-2", "--no-wait", "-f", WHAT_IF / "cluster.yaml"))
    expect(page.locator("#legend")).to_contain_text("has a pod that blocks the drain")
    expect(page.locator("#tables h2")).to_contain_text(["Blocked", "Pods that could move"])
    expect(page.get_by_role("heading", name="before the drain")).to_have_count(3)  # tiles, map and pending
    assert "drained" not in page.locator("main").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_load_has_charts(page, report):
    page.goto(report("load", "--nodes", "20", "--pods", "200", "--rate", "400"))
    expect(page.locator("#verdict")).to_contain_text("Placed 200 pods")
    expect(page.locator("#charts canvas")).to_have_count(4)
    page.set_viewport_size({"width": 390, "height": 800})
    cluster = page.get_by_role("heading", name="The cluster").first
    assert page.locator("#charts").bounding_box()["y"] < cluster.bounding_box()["y"]


def test_a_replay_is_coloured_by_its_gpus(page, report, tmp_path):
    (nodes := tmp_path / "nodes.csv").write_text("sn,cpu_milli,memory_mib,gpu,model\nbox,8000,8192,2,T4\n")
    (pods := tmp_path / "pods.csv").write_text(
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli\nhalf,1000,1024,1,500\n"
    )
    page.goto(report("replay", nodes, pods, "--no-departures") + "#node=box")
    expect(details(page).get_by_role("row", name="Devices")).to_contain_text("0.5 of 2")
    expect(page.locator("#colour")).to_have_value("devices")


@pytest.mark.parametrize("width", [1400, 400])
def test_every_one_of_5000_nodes_has_a_place_of_its_own(page, report, width):
    nodes = [make_node(f"n{n}", labels={"rack": f"r{n % 200}", "size": str(n < 9)}) for n in range(5000)]
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(report("simulate", objects=nodes))
    expect(tile(page, "Nodes")).to_have_text("5,000")
    for label in "", "rack", "size", "kubernetes.io/hostname":
        page.get_by_label("Group by").select_option(label)
        places, pitch = page.evaluate("[map.cells.map((cell) => [cell.x, cell.y]), map.layout.pitch]")
        box = page.locator("#map").bounding_box()
        assert len({(x // pitch, y // pitch) for x, y in places}) == 5000
        assert all(x + pitch <= box["width"] and y + pitch <= box["height"] + 1 for x, y in places)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
