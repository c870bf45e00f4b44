import re

from playwright.sync_api import expect

from hostler.testing import make_pod
from tests.browser.scenes import NODES, PODS, colour_of, details, tile

EMPTY, FULL = "#e4e9f0", "#e8762c"


def test_pods_arrive(page, serve):
    served = serve(NODES)
    page.goto(served.url)
    expect(tile(page, "Pods placed")).to_have_text("0")
    assert colour_of(page, "large") == EMPTY

    served.add(make_pod("first", cpu=15), make_pod("second", cpu=1, node_selector={"pool": "none"}))
    expect(tile(page, "Pods placed")).to_have_text("1")
    expect(tile(page, "Pending")).to_have_text("1")
    expect(page.locator("#recent").get_by_role("row", name="default/first")).to_contain_text("large")
    assert (colour_of(page, "large"), colour_of(page, "small")) == (FULL, EMPTY)
    titles = [re.compile(f"^{title}") for title in ("Throughput", "Latency", "Queue", "Mailboxes")]
    expect(page.locator("#charts h2")).to_have_text(titles)


def test_the_demo_has_something_to_watch(page, serve):
    page.goto(serve([], "--demo").url)
    expect(tile(page, "Nodes")).to_have_text("40")
    expect(tile(page, "Pods placed")).not_to_have_text(tile(page, "Pods placed").inner_text())
    expect(tile(page, "GPUs requested")).not_to_have_text("0%")
    expect(page.locator("#pending")).to_contain_text("demo/archive-0")


def test_a_pending_pod_shows_its_blockers_and_remedies(page, serve):
    page.goto(serve([*NODES, *PODS]).url)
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


def test_a_placed_pod_shows_its_scores_by_plugin(page, serve):
    served = serve([*NODES, *PODS])
    page.goto(served.url)
    page.locator("#recent").get_by_role("link", name="default/web").click()
    expect(details(page)).to_contain_text("It is on large.")
    expect(details(page).locator("th")).to_have_text(["Plugin, weighted", "large", "small"])
    nodes = page.request.get(f"{served.url}/api/explain/default/web").json()["nodes"][:2]
    for plugin in nodes[0]["scores"]:
        row = details(page).get_by_role("row", name=plugin)
        expect(row.locator("td")).to_have_text([plugin, *(str(node["scores"][plugin]) for node in nodes)])


def test_a_manifest_is_tried_and_not_created(page, serve):
    served = serve(NODES)
    page.goto(served.url)
    outcome, manifest = page.locator("#outcome"), page.get_by_label("Manifest")
    page.get_by_role("button", name="Example").click()
    example = manifest.input_value()
    for text, expected in [
        (example, "3 of 3 pods would be placed."),
        (example.replace("500m", "10"), "1 of 3 pods would be placed."),
        (example.replace("500m", "lots"), re.compile("example.*lots")),
    ]:
        manifest.fill(text)
        page.get_by_role("button", name="Try it").click()
        expect(outcome).to_contain_text(expected)
    assert page.request.get(f"{served.url}/api/statistics").json()["placed_pods"] == 0


def test_the_map_is_coloured_by_gpus_and_grouped_by_any_label(page, serve):
    job = make_pod("job", requests={"nvidia.com/gpu": 2}, node_name="trainer")
    page.goto(serve([*NODES, job]).url)
    expect(tile(page, "GPUs requested")).to_have_text("100%")
    blocks = "map.layout.blocks.map((block) => `${block.title}:${block.rows.length}`).join(' ')"
    assert (page.evaluate(blocks), colour_of(page, "trainer")) == ("east:1 west:2", EMPTY)
    page.get_by_label("Colour by").select_option(label="GPUs")
    assert colour_of(page, "trainer") == FULL
    with page.expect_response(re.compile("label=pool")):
        page.get_by_label("Group by").select_option("pool")
    page.wait_for_function(f"() => {blocks} === '(no label):1 web:2'")


def test_the_keyboard_reaches_everything(page, serve):
    page.goto(serve([*NODES, *PODS]).url)
    expect(tile(page, "Pending")).to_have_text("1")
    press = page.keyboard.press

    def tab_to(target):
        for _ in range(30):
            press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"Tab never reaches {target}")

    tab_to(page.locator("#map"))
    expect(page.locator("#readout")).to_contain_text("large · CPU 13%")
    press("ArrowRight")
    press("Enter")
    expect(details(page).get_by_role("heading").first).to_have_text("Node small")
    press("Escape")
    expect(page.locator("#map")).to_be_focused()

    tab_to(page.locator("#pending a"))
    press("Enter")
    expect(details(page)).to_contain_text("It fits nowhere.")
    press("Escape")

    tab_to(page.get_by_role("button", name="Example"))
    press("Enter")
    page.get_by_label("Manifest").press("Control+Enter")
    expect(page.locator("#outcome")).to_contain_text("3 of 3 pods")

    press("Tab")
    press("/")
    page.keyboard.type("default/web\n")
    expect(details(page)).to_contain_text("It is on large.")


def test_the_theme_follows_the_system_and_the_button(page, serve):
    page.emulate_media(color_scheme="dark")
    page.goto(serve(NODES).url)
    expect(tile(page, "Nodes")).to_have_text("3")
    assert colour_of(page, "large") == "#262f3d"
    page.get_by_role("button", name="Light").click()
    assert colour_of(page, "large") == EMPTY


def test_a_token_is_asked_for_once(page, serve, tmp_path):
    (tokens := tmp_path / "tokens").write_text("a-token-for-this-test\n")
    assert page.goto(serve([*NODES, *PODS], "--token-file", tokens).url).status == 401
    field = page.get_by_label("Bearer token")
    field.fill("wrong")
    field.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("A valid bearer token is needed.")
    field.fill("a-token-for-this-test")
    field.press("Enter")
    expect(tile(page, "Nodes")).to_have_text("3")
    page.reload()
    page.locator("#pending").get_by_role("link").click()
    expect(details(page)).to_contain_text("It fits nowhere.")


def test_a_service_that_is_gone_is_not_shown_as_current(page, serve):
    served = serve(NODES)
    page.goto(served.url)
    expect(page.get_by_role("status")).to_contain_text("Leader")
    served.process.stop()
    expect(page.get_by_role("status")).to_contain_text("The service cannot be reached")
