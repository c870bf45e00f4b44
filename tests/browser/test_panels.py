"""The panel of a pod, a node, a search or a cause."""

import re
import signal

import pytest
from playwright.sync_api import expect

from hostler.objects import Deployment, from_data
from hostler.testing import make_node, make_pod
from tests.browser.scenes import NODES, PODS, details, find, tile
from tests.service.desk import deployment

CROWD = [
    *(make_node(f"node-{n}", cpu=4 + n) for n in range(12)),
    from_data(Deployment, deployment("shop", 3)),
    *(make_pod(f"giant-{n}", cpu=20) for n in range(10)),
]


@pytest.fixture(params=["live", "report"])
def crowd(request, page, serve, report):
    page.goto(serve(CROWD).url if request.param == "live" else report("simulate", objects=CROWD))
    expect(page.locator("#pending")).to_contain_text("10 pods")


def test_a_pending_pod_shows_its_blockers_and_remedies(page, serve):
    served = serve([*NODES, *PODS])
    page.goto(served.url)
    expect(page.locator("#pending dl > *")).to_have_text(
        ["2 nodes", "Insufficient cpu", "1 node", "had untolerated taint(s)"]
    )
    page.locator("#pending").get_by_role("link", name="default/giant").click()
    for text in "It fits nowhere.", "Needs 20 CPU", "gpu=yes:NoSchedule", "What would help":
        expect(details(page)).to_contain_text(text)
    assert set(details(page).get_by_role("link").all_inner_texts()) == {"large", "small", "trainer"}
    details(page).get_by_role("link", name="small").click()
    expect(details(page)).to_contain_text("pool=web")
    details(page).get_by_role("button", name="Close").click()
    expect(details(page)).to_be_hidden()

    page.locator("#pending a").hover()  # it has the focus too
    served.delete("Pod", "default/giant")
    expect(page.locator("#pending")).to_have_text("No pod is pending.")


def test_a_placed_pod_shows_its_own_nodes_scores_however_low(page, serve):
    served = serve([*CROWD[:12], make_pod("web", cpu=3, node_name="node-0")])
    page.goto(f"{served.url}/#pod=default/web")
    headings = ["Plugin, weighted", "node-0 its node", "node-11", "node-10", "node-9", "node-8"]
    expect(details(page).locator("th")).to_have_text(headings)
    *best, worst = page.request.get(f"{served.url}/api/explain/default/web").json()["nodes"]
    assert worst["name"] == "node-0"
    for plugin in worst["scores"]:
        scores = [str(node["scores"][plugin]) for node in (worst, *best[:4])]
        expect(details(page).get_by_role("row", name=plugin).locator("td")).to_have_text([plugin, *scores])

    served.add(make_node("node-0", unschedulable=True))
    expect(details(page).get_by_role("row", name="Total").locator("td").nth(1)).to_have_text("ruled out")
    expect(details(page)).to_contain_text("would now rule it out: node(s) were unschedulable")


def test_an_open_pod_is_followed_to_its_end(page, serve):
    served = serve([*NODES, *PODS])
    page.goto(f"{served.url}/#pod=default/giant")
    expect(details(page)).to_contain_text("It fits nowhere.")
    served.add(make_node("vast", cpu=32))
    expect(details(page)).to_contain_text("It is on vast.")
    uid = page.request.get(f"{served.url}/api/objects/Pod/default/giant").json()["metadata"]["uid"]
    assert page.request.post(f"{served.url}/api/pods/default/giant/failed?uid={uid}").ok
    expect(details(page)).to_contain_text("It has finished, in the phase Failed. It ran on vast.")
    served.delete("Pod", "default/giant")
    expect(details(page)).to_contain_text("There is no pod default/giant.")


def test_an_open_node_shows_its_free_room_unrounded(page, serve):
    served = serve([make_node("a", cpu=128, memory="16Gi")])
    page.goto(f"{served.url}/#node=a")
    cpu, memory = (
        details(page).get_by_role("row", name=name).first.locator("td") for name in ("CPU", "Memory")
    )
    expect(memory).to_have_text(["Memory", "16 GiB", "0 of 16 GiB", "0%"])
    served.add(make_pod("tiny", memory="1Mi"))
    expect(memory).to_have_text(["Memory", "16,383 MiBat least 15.9 GiB", "1 MiB of 16 GiB", "1%"])
    served.add(make_pod("full", cpu="127999m", memory="16382Mi"))
    expect(cpu).to_have_text(["CPU", "0.001", "127.999 of 128", "99%"])
    expect(memory).to_have_text(["Memory", "1 MiB", "16,383 MiB of 16 GiB", "99%"])


def test_a_service_that_hangs_is_noticed_and_the_panel_recovers(page, serve):
    served = serve([*NODES, *PODS])
    page.goto(f"{served.url}/#node=large")
    expect(details(page)).to_contain_text("default/web")
    expect(page.locator("#status")).to_contain_text("Leader")
    served.process.send_signal(signal.SIGSTOP)
    trouble = re.compile(r"The service does not answer\. This is the cluster as of [\d:]+\.")
    expect(details(page)).to_contain_text(trouble, timeout=12_000)
    expect(page.locator("#status")).to_contain_text(trouble)
    page.evaluate("location.hash = 'pod=default/web'")

    served.process.send_signal(signal.SIGCONT)
    expect(details(page)).to_contain_text("It is on large.", timeout=5000)
    expect(details(page)).not_to_contain_text(trouble, timeout=5000)
    served.process.stop()
    expect(details(page)).to_contain_text("The service cannot be reached")


@pytest.mark.parametrize(
    ("health", "status"), [(200, "Waiting for the scheduler."), (500, "The service is stuck: for 61 s.")]
)
def test_a_busy_service_is_told_from_a_stuck_one(page, serve, health, status):
    page.goto(serve(NODES).url)
    expect(tile(page, "Nodes")).to_have_text("3")
    page.route("**/healthz", lambda route: route.fulfill(status=health, body="for 61 s"))
    page.route("**/api/nodes*", lambda route: None)
    expect(page.locator("#status")).to_contain_text(status)
    page.unroute_all(behavior="ignoreErrors")


@pytest.mark.usefixtures("crowd")
def test_find_takes_part_of_a_name_or_a_workload(page):
    for query in "deployment/shop", "SHOP", "Deployment default/shop":
        expect(find(page, query)).to_contain_text(f"Find {query}")
        expect(details(page)).to_contain_text("Found 3 pods and 0 nodes.")
        expect(details(page).get_by_role("heading", level=3)).to_have_text("Deployment default/shop")
    for query in "deployment.apps/shop", "deployments/shop", "rs/shop":
        expect(find(page, query)).to_contain_text("Found 3 pods and 0 nodes.")
    expect(find(page, "de-1").get_by_role("link")).to_have_text(["node-1", "node-10", "node-11"])
    expect(find(page, "node/node-1").get_by_role("heading").first).to_have_text("Node node-1")
    expect(find(page, "ant-7")).to_contain_text("It fits nowhere.")
    expect(find(page, "sts/shop")).to_contain_text("No pod, workload or node matches.")


@pytest.mark.usefixtures("crowd")
def test_and_6_more_opens(page):
    page.locator("#pending").get_by_role("link", name="and 6 more").click()
    expect(details(page).get_by_role("link")).to_have_text([f"default/giant-{n}" for n in range(10)])
    details(page).get_by_role("link", name="default/giant-9").click()
    blocker = details(page).locator(".box", has_text="12 nodes")
    blocker.get_by_role("button", name="and 6 more").click()
    page.evaluate("refreshDetails()")
    expect(blocker.get_by_role("link")).to_have_count(12)
    expect(blocker.get_by_role("link").nth(6)).to_be_focused()
