"""The CPU time that the page takes of a browser's main thread, on a live service of 5,000 nodes."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import expect, sync_playwright

from hostler.load import make_stream
from hostler.manifests import save
from tests.browser.conftest import OFFLINE, Served
from tests.browser.scenes import tile
from tests.cluster.control_plane import Program

ROUNDS = 30
STEPS = {
    "refresh every view": "await refresh()",
    "redraw the map": "map.arrange()",
    "move the cursor": "map.point(map.cells[4000 + round])",
}


def measure(url: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.goto(url)
        expect(tile(page, "Pods placed")).to_have_text("3,000")
        page.get_by_role("button", name="Pause").click()
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def cpu_s() -> float:
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

        for name, step in STEPS.items():
            before_s, frame = cpu_s(), f"{step}; await new Promise(requestAnimationFrame)"
            page.evaluate(f"async () => {{ for (let round = 0; round < {ROUNDS}; round++) {{ {frame} }} }}")
            print(f"{name}: {1000 * (cpu_s() - before_s) / ROUNDS:.1f} ms")


def main() -> None:
    stream = make_stream("mixed", node_count=5000, pod_count=3000)
    with TemporaryDirectory() as folder:
        save([*stream.nodes, *stream.setup, *stream.pods()], file := Path(folder, "cluster.json"))
        command = [sys.executable, "-m", "hostler", "serve", "--listen=127.0.0.1:0", "-f", file]
        process = Program(command, Path(folder, "serve.log"))
        try:
            measure(Served(process, Path(folder)).url)
        finally:
            process.stop()


if __name__ == "__main__":
    main()
