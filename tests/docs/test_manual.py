"""The manual's links lead somewhere, its commands exist, and its examples print what it shows."""

import ast
import re
import shlex
import shutil
from pathlib import Path

import pytest
import trio

from hostler.cli.app import make_app
from tests.cli.conftest import hostler, process_settings_restored  # noqa: F401
from tests.docs import reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_A_CLUSTER = re.compile(r"--context|--kubeconfig|prod\.json|KubernetesCluster")
TAKES_LONG = re.compile(r"--nodes 5000|--rate")
INCIDENTAL = re.compile(
    r" in [\d.]+ s\b|Decided as Kubernetes 1\.34\."
)  # an example may leave the version out


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


def with_blocks(*languages):
    return pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, *languages)], ids=lambda p: p.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def in_a_copy_of_the_examples(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path / "examples" / page.stem if page.stem == "nodes" else tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    for path in re.findall(r"`((?:tests|benchmarks|examples|configs|deploy|docs)/[\w./-]*)`", text):
        assert (ROOT / path).exists(), path


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_the_api_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run: python -m tests.docs.reference"


@with_blocks("sh", "console")
def test_commands_and_flags_exist(page):
    text = "".join(blocks(page, "sh", "console"))
    for line in re.findall(r"^(?:\$ |.*\| |\.venv/bin/)?hostler (.*?)(?: [>|&].*)?$", text, re.MULTILINE):
        assert make_app().parse_args(shlex.split(line, comments=True), exit_on_error=False)
    makefile = (ROOT / "Makefile").read_text()
    for target in re.findall(r"^make ([\w-]+)", text, re.MULTILINE):
        assert f"\n{target}:" in makefile


@with_blocks("console")
@pytest.mark.usefixtures("in_a_copy_of_the_examples")
def test_commands_print_what_is_shown(page, hostler):  # noqa: F811
    for session in blocks(page, "console"):
        for line, shown in re.findall(r"^\$ hostler (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
            if NEEDS_A_CLUSTER.search(line):
                continue
            smaller = ["--nodes", "20", "--pods", "40"] if TAKES_LONG.search(line) else []
            ran = hostler(
                *shlex.split(re.sub(r"--(nodes|pods) \d+", "", line) if smaller else line), *smaller
            )
            assert ran.status in (0, 1), ran.err
            assert not shown or INCIDENTAL.sub("", ran.out).split() == INCIDENTAL.sub("", shown).split()


@with_blocks("python")
@pytest.mark.usefixtures("in_a_copy_of_the_examples")
def test_python_examples_run(page):
    """A page's examples build on each other. One that needs a real cluster is only compiled."""
    names = {"__name__": __name__}
    for text in blocks(page, "python"):
        code = compile(text, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if not NEEDS_A_CLUSTER.search(text):
            assert eval(code, names) is None, "it awaits outside a function"
            if "async def main" in text and ".run(main)" not in text:
                trio.run(names["main"])
