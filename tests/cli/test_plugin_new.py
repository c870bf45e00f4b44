import subprocess
import sys
import tomllib
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["same-team", "same_team", "SameTeam"])
def test_spellings(hostler, name):
    assert hostler("plugin", "new", name).status == 0
    project = tomllib.loads(Path(name, "pyproject.toml").read_text())["project"]
    assert project["name"] == "hostler-same-team"
    assert not any("hostler" in each for each in project["dependencies"])
    assert project["entry-points"]["hostler.plugins"] == {"SameTeam": "hostler_same_team:SameTeam"}


def test_the_package_passes_its_own_tests(hostler):
    hostler("plugin", "new", "same-team")
    ran = subprocess.run([sys.executable, "-m", "pytest"], cwd="same-team", capture_output=True, text=True)
    assert "4 passed" in ran.stdout


@pytest.mark.parametrize("name", ["../up", "9lives", "a b", "", "node-ports", "status", "none", "plugins"])
def test_a_bad_or_taken_name_writes_nothing(hostler, tmp_path, name):
    assert hostler("plugin", "new", name).status == 2
    assert not list(tmp_path.iterdir())


def test_a_folder_is_never_overwritten(hostler):
    Path("mine").mkdir()
    Path("mine/profile.toml").write_text("kept")
    assert "File exists" in hostler("plugin", "new", "mine").err
    assert Path("mine/profile.toml").read_text() == "kept"
