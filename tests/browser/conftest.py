"""A headless Chromium from PATH, and ``hostler serve`` as a process for it to look at."""

import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from hostler.manifests import save
from tests.cluster.control_plane import Program, wait_until

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        pytest.fail("these tests need chromium on PATH; on Debian: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def page(browser):
    """A tab. An uncaught error in it fails the test, as does anything that its own policy has to block."""
    window = {"width": 1400, "height": 900}
    with browser.new_context(viewport=window, color_scheme="light", ignore_https_errors=True) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        yield page
    assert not errors


class Served:
    def __init__(self, process, folder):
        self.process, self._folder = process, folder
        self.url = wait_until(self._logged_url)[1]
        wait_until(lambda: httpx.get(f"{self.url}/readyz", trust_env=False).is_success)

    def _logged_url(self):
        log = self.process.log.read_text()
        assert self.process.poll() is None, log
        return re.search(r'"(http://127\.0\.0\.1:\d+)', log)

    def add(self, *objects):
        save(objects, file := self._folder / "added.json")
        httpx.post(f"{self.url}/api/objects", content=file.read_bytes(), trust_env=False).raise_for_status()

    def delete(self, kind, key):
        httpx.delete(f"{self.url}/api/objects/{kind}/{key}", trust_env=False).raise_for_status()


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:

        def start(objects, *flags, module="hostler"):
            save(objects, file := tmp_path / "cluster.json")
            command = [sys.executable, "-m", module, "serve", "--listen=127.0.0.1:0", "-f", file, *flags]
            process = Program(command, tmp_path / "serve.log")
            stack.callback(process.stop)
            return Served(process, tmp_path)

        yield start


@pytest.fixture
def report(tmp_path):
    """Run a command with ``--report``, and return the file's address."""

    def write(*arguments, objects=None, module="hostler"):
        if objects is not None:
            save(objects, tmp_path / "cluster.json")
            arguments += ("-f", tmp_path / "cluster.json")
        command = [sys.executable, "-m", module, *arguments, "--report", file := tmp_path / "report.html"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        return file.as_uri()

    return write
