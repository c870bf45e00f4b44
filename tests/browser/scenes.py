"""The clusters that the tests look at, and how they read the page."""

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
