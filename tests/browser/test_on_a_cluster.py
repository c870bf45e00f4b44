"""The page of ``hostler serve`` on a real API server, under the service accounts of deploy/."""

import ssl
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from hostler.objects import to_document
from hostler.testing import make_node, make_pod
from tests.browser.scenes import details, find, tile, try_manifest
from tests.cluster.control_plane import ControlPlane, wait_until
from tests.cluster.serving import LEASES, PODS, Deployed
from tests.service.desk import deployment


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        plane.create([make_node("large", cpu=16), make_node("small", cpu=4)])
        yield plane


@pytest.fixture
def start(plane):
    with ExitStack() as cleanup:
        cleanup.callback(plane.request, "DELETE", PODS, {"gracePeriodSeconds": 0})
        cleanup.callback(plane.request, "DELETE", LEASES)

        def start(*arguments, step="", **options):
            replica = Deployed(plane, step).start(*arguments, **options)
            cleanup.callback(replica.process.stop)
            return replica

        yield start


def bind(plane, pod, node):
    plane.request("POST", f"{PODS}/{pod}/binding", {"metadata": {"name": pod}, "target": {"name": node}})


def test_a_shadow_shows_its_agreement(page, plane, start):
    page.goto(start(step="shadow").url)
    expect(page.get_by_role("status")).to_contain_text("Shadow")
    expect(page.locator("#agreement")).to_contain_text("No binding has been judged yet.")
    plane.create([make_pod(name, cpu=3) for name in ("best", "outscored", "refused", "waiting")])
    expect(tile(page, "Pending")).to_have_text("4")
    expect(page.locator("#pending")).to_contain_text("A shadow tries no pods.")
    for pod, node in ("best", "large"), ("outscored", "small"), ("refused", "small"):
        bind(plane, pod, node)
    expect(page.locator("#agreement dd")).to_have_text(["1 · 33%"] * 3)
    cases = page.locator("#disagreements .box")
    expect(cases).to_contain_text(
        ["refused was bound to small.Hostler would refuse", "Hostler prefers large"]
    )
    expect(cases.first).to_contain_text("Insufficient cpu")

    plane.request("PATCH", f"{PODS}/best/status", {"status": {"phase": "Succeeded"}})
    cases.first.get_by_role("link", name="small").click()
    expect(details(page).get_by_role("row", name="CPU").first).to_contain_text("2 over")
    expect(tile(page, "Pods placed")).to_have_text("2")
    expect(find(page, "default/best")).to_contain_text("It has finished, in the phase Succeeded.")


def test_a_standby_gives_no_all_clear_and_then_takes_over(page, plane, start):
    leader = start()
    wait_until(lambda: leader.role == "leader")
    page.goto(start().url)
    plane.create([make_pod("giant", cpu=20, scheduler_name="hostler"), make_pod("theirs")])
    expect(page.get_by_role("status")).to_contain_text("Standby for")
    expect(tile(page, "Pending")).to_have_text("1")
    expect(page.locator("#pending")).to_contain_text("A standby tries no pods.")
    expect(page.locator("#pending")).to_contain_text("Left to other schedulers: 1 pending pod.")
    expect(find(page, "theirs")).to_contain_text("It names another scheduler")
    expect(find(page, "giant")).to_contain_text("Needs 20 CPU")
    page.keyboard.press("Escape")

    leader.process.terminate()
    expect(page.get_by_role("status")).to_contain_text("Leader")
    expect(page.locator("#pending")).to_contain_text("Insufficient cpu")
    expect(page.locator("#charts canvas")).to_have_count(4)


def test_signing_in_over_tls_and_playing_a_rollout(page, plane, start):
    def token_of(account):
        plane.kubectl("create", "serviceaccount", account)
        return plane.kubectl("create", "token", account).strip()

    tls = [f"--tls-cert-file={plane.directory}/server.crt", f"--tls-key-file={plane.directory}/server.key"]
    trust = ssl.create_default_context(cafile=plane.directory / "ca.crt")
    replica = start("--require-token", *tls, verify=trust)
    role = ["--clusterrole=hostler-api-user", "--serviceaccount=default:operator"]
    plane.kubectl("create", "clusterrolebinding", "operator", *role)
    controllers = plane.start_controller_manager(["deployment-controller", "replicaset-controller"])
    plane.create([deployment(replicas=3, cpu="4", schedulerName="hostler")])
    wait_until(
        lambda: sum(bool(pod["spec"].get("nodeName")) for pod in plane.request("GET", PODS)["items"]) == 3
    )
    controllers.stop()

    assert page.goto(replica.url).security_details()["protocol"].startswith("TLS")
    field = page.get_by_label("Bearer token")
    for token, refusal in (
        ("unknown", "A valid bearer token is needed."),
        (token_of("bystander"), "may not get"),
    ):
        field.fill(token)
        field.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(refusal)
    field.fill(token_of("operator"))
    field.press("Enter")
    expect(tile(page, "Pods placed")).to_have_text("3")

    outcome = try_manifest(page, deployment(replicas=3, cpu="3", schedulerName="hostler"))
    expect(outcome).to_contain_text("It would roll out.")
    expect(outcome.locator(".warning")).to_have_count(0)
    expect(try_manifest(page, deployment(replicas=3, cpu="9"))).to_contain_text("would not roll out.")
    expect(outcome).to_contain_text("it was judged by kube-scheduler's default plugins")
    expect(try_manifest(page, deployment(schedulerName="volcano"))).to_contain_text(
        "is for the scheduler volcano"
    )
    expect(outcome).to_contain_text("It was not checked in full.")
    assert len(plane.request("GET", PODS)["items"]) == 3
    plane.create([make_pod("done", cpu=1, node_name="small")])
    plane.request("PATCH", f"{PODS}/done/status", {"status": {"phase": "Succeeded"}})
    expect(try_manifest(page, to_document(make_pod("done", cpu=2)))).to_contain_text("cannot be changed")
    assert "forbidden" not in replica.process.log.read_text()


def test_a_lost_api_server_is_not_shown_as_a_quiet_cluster(page, plane, start):
    page.goto(start("--no-leader-elect").url)
    expect(page.get_by_role("status")).to_contain_text("Leader")
    plane.api_server.stop()
    expect(page.get_by_role("status")).to_contain_text("The service has lost its watch of the cluster")
    plane.start_api_server()
    expect(page.get_by_role("status")).to_contain_text("Leader")
