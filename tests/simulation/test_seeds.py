import os
import shlex
import subprocess
import sys

import msgspec
import pytest

from hostler import InputError, Plugin, Status
from hostler.testing import Violation, run_simulation
from hostler.testing.simulation.__main__ import main
from hostler.testing.simulation.faults import FAULTS

SEEDS, TEAM_SEEDS = range(200), range(8)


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


def test_no_seed_with_teams_breaks_a_guarantee_and_together_they_put_every_rule_to_use():
    happened = {what for seed in TEAM_SEEDS for _, what, _ in run_simulation(seed, teams=True)}
    assert happened >= {"reclaimed", "evicted from a gang", "reserved", "backfilled", "started as promised"}


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(1810, id="evictions fail for a job that is then passed over"),
        pytest.param(4369, id="a plugin that hung on a gang answers again"),
        pytest.param(4724, id="a preemption on reserved nodes"),
        pytest.param(10670, id="a new leader finds a victim gang marked for another pod"),
    ],
)
def test_seeds_with_rare_events_among_teams(seed):
    assert run_simulation(seed, teams=True)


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
    command = "python -m hostler.testing.simulation 0 --verbose --plugin .*test_seeds:Jailer"
    with pytest.raises(Violation, match=f"still assumed\nRepeat it with: {command}$"):
        run_simulation(0, [Jailer])


class OnlyAt(Plugin):
    args: msgspec.defstruct("Args", [("node", str)])

    def filter(self, pod, node):
        return Status.unschedulable("not here") if node.name != self.args.node else None


def test_a_plugin_takes_arguments_and_wrong_ones_are_bad_input():
    log = [entry for seed in range(3) for entry in run_simulation(seed, [(OnlyAt, {"node": "node-1"})])]
    assert {detail.split()[-1] for _, what, detail in log if what == "bound"} == {"node-1"}
    with pytest.raises(InputError, match="the arguments of OnlyAt"):
        run_simulation(0, [(OnlyAt, {"nod": "node-1"})])


def test_the_command_that_repeats_a_failure_has_the_arguments(capsys):
    with pytest.raises(Violation) as caught:
        run_simulation(0, [Jailer, ("DefaultPreemption", {"min_candidate_nodes_absolute": 7})])
    options = shlex.split(str(caught.value).partition("with: ")[2])[-3::2]
    with pytest.raises(SystemExit, match="1"):
        main(0, plugin=tuple(options))
    assert capsys.readouterr().out.startswith(str(caught.value))
