"""The clusters that the tests look at, and how they read the page."""

import json

from hostler.testing import make_node, make_pod

NODES = [
    make_node("large", cpu=16, zone="east", labels={"pool": "web"}),
    make_node("small", cpu=4, zone="west", labels={"pool": "web"}),
    make_node(
        "trainer", cpu=8, zone="west", allocatable={"nvidia.com/gpu": 2}, taints=["gpu=yes:NoSchedule"]
    ),
]
PODS = [make_pod("web", cpu=2), make_pod("giant", cpu=20)]


def tile(page, name):
    return page.locator("#tiles > div").filter(has=page.get_by_text(name, exact=True)).locator("dd")


def details(page):
    return page.get_by_role("dialog")


def colour_of(page, node):
    """The colour on the screen's canvas, just inside the left edge of the node's square."""
    script = """name => {
        const { x, y } = map.cells.find((cell) => cell.name === name);
        const [r, g, b] = map.canvas.getContext("2d").getImageData(x + 6, y + 20, 1, 1).data;
        return `#${[r, g, b].map((channel) => channel.toString(16).padStart(2, "0")).join("")}`;
    }"""
    return page.evaluate(script, node)


def try_manifest(page, *documents):
    """Returns the element with the outcome."""
    page.get_by_label("Manifest").fill("\n---\n".join(map(json.dumps, documents)))
    page.get_by_role("button", name="Try it").click()
    return page.locator("#outcome")


def find(page, query):
    page.keyboard.press("/")
    page.keyboard.type(f"{query}\n")
    return details(page)


def sticks_out(page):
    """The texts that are cut off by the window's edge, or that make a list scroll sideways."""
    script = """() => [...document.querySelectorAll("a, td, p, h2, h3, .scroll")]
        .filter((each) => each.checkVisibility() && !each.closest(".scores"))
        .filter((each) => each.getBoundingClientRect().right > innerWidth
            || (each.scrollWidth > each.clientWidth + 1 && each.clientWidth && !each.querySelector(".bad")))
        .map((each) => each.textContent)"""
    return page.evaluate(script)
