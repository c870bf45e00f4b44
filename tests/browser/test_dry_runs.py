"""The form that says where pasted manifests would go."""

import re

import pytest
from playwright.sync_api import expect

from hostler.objects import Deployment, from_data, to_document
from hostler.testing import make_node, make_pod
from tests.browser.scenes import NODES, details, sticks_out, tile, try_manifest
from tests.service.desk import deployment

GOOD, BAD = re.compile("good"), re.compile("bad")


def test_a_manifest_is_tried_and_not_created(page, serve):
    served = serve(NODES)
    page.goto(served.url)
    misspelt = deployment() | {"kind": "Deploymnet"}
    custom = deployment() | {"apiVersion": "example.com/v1", "kind": "Fleet"}
    for documents, expected, colour in [
        ([deployment(replicas=3)], "Deployment default/web3 of 3", GOOD),
        ([deployment(replicas=3, cpu="10")], "2 nodesInsufficient cpu", BAD),
        ([deployment(cpu="lots")], re.compile("web.*lots"), BAD),
        ([deployment(replicas=0, cpu="40")], "It would run no pod.", "lead"),
        ([misspelt], "did you mean 'Deployment'?", BAD),
        ([deployment("other"), custom], "Not checked: Fleet default/web", BAD),
        ([to_document(make_pod(cpu=4, node_name="small"))], "default/podsmall", GOOD),
        ([to_document(make_pod(cpu=5, node_name="small"))], "node small refuses it: OutOfcpu", BAD),
        ([to_document(make_pod(node_name="nowhere"))], "there is no node nowhere", BAD),
    ]:
        expect(outcome := try_manifest(page, *documents)).to_contain_text(expected)
        expect(outcome.locator("p").first).to_have_class(colour)
    assert page.request.get(f"{served.url}/api/statistics").json()["placed_pods"] == 0


def test_a_change_to_a_running_workload_is_played_as_a_rollout(page, serve):
    page.goto(serve([make_node("a", cpu=4), from_data(Deployment, deployment(replicas=3))]).url)
    expect(tile(page, "Pods placed")).to_have_text("3")
    outcome = try_manifest(page, deployment(replicas=3, cpu="900m"))  # three more would not fit
    expect(outcome).to_contain_text("It would roll out.")
    expect(outcome.get_by_role("row", name="Deployment")).to_contain_text("3 of 3")
    expect(outcome.get_by_role("link", name="a", exact=True)).to_have_count(3)
    expect(try_manifest(page, deployment(replicas=2, cpu="3"))).to_contain_text("would not roll out.")
    expect(outcome).to_contain_text("Insufficient cpu")
    expect(tile(page, "Pods placed")).to_have_text("3")


def test_the_example_fills_only_an_empty_box(page, serve):
    page.goto(serve(NODES).url)
    manifest, example = page.get_by_label("Manifest"), page.get_by_role("button", name="Example")
    manifest.fill("mine")
    example.click(force=True)
    expect(manifest).to_have_value("mine")
    manifest.fill("")
    example.click()
    manifest.press("Control+Enter")
    expect(page.locator("#outcome")).to_contain_text("It would roll out.")


@pytest.mark.parametrize("width", [1280, 390])
def test_the_result_comes_into_view_and_long_names_fit(page, serve, width):
    names = [
        f"gke-production-europe-west4-highmem-spot-pool-7f3a9c1e-{n}xk2.c.example.internal" for n in range(5)
    ]
    nodes = [make_node(name, labels={"kubernetes.io/hostname": name[:58]}) for name in names]
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(serve([*nodes, make_pod("web", cpu=1)]).url)
    outcome = try_manifest(page, deployment("checkout-service-frontend-canary", replicas=12))
    expect(outcome.get_by_text("It would roll out.")).to_be_in_viewport(ratio=1)
    expect(outcome.get_by_role("link").first).to_be_in_viewport(ratio=1)
    page.locator("#map").press("Home")
    expect(page.locator("#readout")).to_contain_text(names[0])
    assert sticks_out(page) == []
    page.locator("#recent").get_by_role("link", name="default/web").click()
    expect(details(page)).to_contain_text("its node")
    assert sticks_out(page) == []
    details(page).get_by_role("link", name=names[0]).last.click()
    expect(details(page)).to_contain_text("Free")
    assert sticks_out(page) == []
