import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.job_service import run_scenario

EXAMPLES = Path(__file__).parents[1] / "examples"
EMBEDDED = ["default/web -> large", "default/giant -> 0/2 nodes are available: 2 Insufficient cpu."]
PRINTS = {
    "embed_asyncio.py": EMBEDDED,
    "embed_trio.py": EMBEDDED,
    "team_budget.py": [
        "default/red-1 -> gpus",
        "default/blue-1 -> gpus",
        "default/red-2 -> 0/1 nodes are available: team red would exceed its budget of nvidia.com/gpu.",
    ],
    "green_power.py": [
        "default/job-0 -> hydro",
        "default/job-1 -> gas",
        "default/job-2 -> 0/3 nodes are available:"
        " 1 node(s) had power that is too dirty, 2 Insufficient cpu.",
    ],
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_an_example_prints_what_it_should(name, capsys):
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert [line.partition(". ")[0].rstrip(".") for line in capsys.readouterr().out.splitlines()] == [
        line.rstrip(".") for line in PRINTS[name]
    ]


def test_the_example_profile_works_from_the_command_line():
    arguments = ["explain", "db", "--config", "green_power.toml", "-f", "cluster.yaml", "-o", "json"]
    done = subprocess.run(
        [sys.executable, "-m", "hostler", *arguments],
        cwd=EXAMPLES,
        capture_output=True,
        check=True,
    )
    (found,) = json.loads(done.stdout)["pods"]
    assert (found["node"], found["nodes"][0]["scores"]["GreenPower"]) == ("hydro", 5 * 95)


def test_the_job_service_on_a_state_file(tmp_path):
    run_scenario(tmp_path)
