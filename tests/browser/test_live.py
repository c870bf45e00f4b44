import re
from pathlib import Path

from playwright.sync_api import expect

from hostler.testing import make_node, make_pod
from tests.browser.scenes import NODES, PODS, colour_of, details, tile

EMPTY, FULL = "#e4e9f0", "#e8762c"
EXAMPLES = Path(__file__).parents[2] / "examples"
FAULTY = """
from hostler import Plugin

class Faulty(Plugin):
    def pre_filter(self, pod):
        raise ValueError(sum(range(10_000_000)))
"""
WITH_FAULTY = """
version = 1
[[profiles]]
scheduler_name = "hostler"
[profiles.plugins.Faulty]
use = "faulty:Faulty"
on_error = "ignore"
"""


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
    expect(page.locator("#queues-card, #shadow-card").filter(visible=True)).to_have_count(0)


def test_time_by_plugin_puts_the_slowest_first_and_counts_errors(page, serve, tmp_path, monkeypatch):
    (tmp_path / "faulty.py").write_text(FAULTY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    (profile := tmp_path / "profile.toml").write_text(WITH_FAULTY)
    page.goto(serve([*NODES, PODS[0]], "--config", profile).url)
    first = page.locator("#plugins tbody tr").first.locator("td")
    expect(first).to_have_text(["Faulty mostly pre_filter · 1 error", re.compile(r"ms · \d\d%"), "1"])
    expect(page.locator("#plugins")).to_contain_text("NodeResourcesFit")


def test_queues_show_their_use_guarantee_and_waiting_jobs(page, serve):
    def jobs(team, count):
        limits = {"name": "main", "image": "app", "resources": {"limits": {"nvidia.com/gpu": 2}}}
        return [make_pod(f"job-{n}", namespace=team, containers=[limits]) for n in range(count)]

    node = make_node("gpus", allocatable={"nvidia.com/gpu": 8})
    served = serve([node, *jobs("product", 9)], "--config", EXAMPLES / "queues/teams.toml")
    page.goto(served.url)
    product, research = (page.locator("#queues .box", has_text=name) for name in ("product", "research"))
    expect(product).to_contain_text("GPUs: 6 used4 guaranteed · 2 borrowed · limit 6")
    expect(product).to_contain_text("6 jobs wait: 6 for quota.")
    expect(research).to_contain_text("GPUs: 0 used4 guaranteedNo job waits.")
    product.get_by_role("button", name="and 2 more").click()
    expect(product.get_by_role("link")).to_have_text([f"product/job-{n}" for n in range(3, 9)])


def test_a_paused_page_says_so(page, serve):
    served = serve(NODES)
    page.goto(served.url)
    expect(page.get_by_role("status")).to_contain_text("Leader · profile hostler · Kubernetes 1.34")
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("status")).to_have_text(
        re.compile(r"Paused\. This is the cluster as of [\d:]+\.")
    )
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("status")).to_contain_text("Leader")


def test_the_demo_has_something_to_watch(page, serve):
    page.goto(serve([], "--demo").url)
    expect(tile(page, "Nodes")).to_have_text("40")
    expect(tile(page, "Pods placed")).not_to_have_text(tile(page, "Pods placed").inner_text())
    expect(tile(page, "GPUs requested")).not_to_have_text("0%")
    expect(page.locator("#pending")).to_contain_text("demo/archive-0")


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
    expect(page.locator("#outcome")).to_contain_text("It would roll out.")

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
