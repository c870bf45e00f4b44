import os
import subprocess
import sys

import pytest

from hostler import Plugin, Status
from hostler.testing import Violation, run_simulation
from hostler.testing.simulation.faults import FAULTS

SEEDS = range(200)


def test_no_seed_breaks_a_guarantee_and_together_they_meet_every_fault():
    happened = {what for seed in SEEDS for _, what, _ in run_simulation(seed)}
    assert happened >= {
        *FAULTS,
        "bound",
        "evicted",
        "watch stalls",
        "the standby leads",
        "a new process leads",
    }


def test_a_seed_gives_the_same_run_in_every_process():
    command = [sys.executable, "-m", "hostler.testing.simulation", "0", "--count", "5", "--verbose"]
    one, other = (
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": salt}, timeout=120)
        for salt in "12"
    )
    assert one == other
    assert b" bound " in one


class Choosy(Plugin):
    def filter(self, pod, node):
        return Status.unschedulable("not here") if node.name != "node-1" else None


class Jailer(Plugin):
    """It holds pods at permit and never lets them go."""

    def permit(self, pod, node_name):
        return Status.wait(10_000)


def test_a_plugin_may_keep_pods_pending():
    bindings = [
        detail for seed in range(3) for _, what, detail in run_simulation(seed, [Choosy]) if what == "bound"
    ]
    assert {binding.split()[-1] for binding in bindings} == {"node-1"}


def test_a_failure_gives_the_command_that_repeats_it():
    command = "python -m hostler.testing.simulation 1 --verbose --plugin .*test_seeds:Jailer"
    with pytest.raises(Violation, match=f"still assumed\nRepeat it with: {command}$"):
        run_simulation(1, [Jailer])
