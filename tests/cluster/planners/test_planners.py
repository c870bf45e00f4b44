"""Plans of `drain` and `consolidate` must work on a real control plane, and a drain's "no" must fail there.

``HOSTLER_PLANNER_SEEDS=7,100:200`` runs those seeds in place of the usual ones.
"""

import os
from collections import Counter

import pytest

from tests.cluster.control_plane import ControlPlane
from tests.cluster.planners.cluster import API_SERVER_FLAGS, Cluster
from tests.cluster.planners.scenario import Scenario
from tests.cluster.planners.trials import run_trials

USUAL_SEEDS = "0:4"
LEAST_AGREEMENT = 0.95
"""kube-scheduler breaks ties at random, so a drain that Hostler refuses may work by luck."""


def seeds():
    for part in os.environ.get("HOSTLER_PLANNER_SEEDS", USUAL_SEEDS).split(","):
        yield from range(*map(int, part.split(":"))) if ":" in part else [int(part)]


@pytest.fixture(scope="module")
def real_cluster():
    with ControlPlane(flags=API_SERVER_FLAGS) as plane:
        yield Cluster(plane)


@pytest.fixture(scope="module")
def trials():
    """Those of all the seeds so far."""
    return []


@pytest.mark.parametrize("seed", list(seeds()))
def test_no_yes_strands_a_pod(real_cluster, trials, seed, tmp_path):
    own = list(run_trials(real_cluster, Scenario(seed), tmp_path / "cluster.json"))
    trials += own
    if false_yeses := [trial for trial in own if trial.is_false_yes]:
        lines = [line for each in false_yeses for line in (str(each), *map(": ".join, each.outcome.failures))]
        pytest.fail("\n".join(lines), pytrace=False)


def test_nearly_all_answers_agree(trials, capsys):
    assert trials, "this test sums up the one before it, and cannot run alone"
    agreement = sum(trial.agrees for trial in trials) / len(trials)
    with capsys.disabled():
        print("", *tally(trials), f"agreement: {agreement:.1%} of {len(trials)} answers", sep="\n")
    assert agreement >= LEAST_AGREEMENT


def tally(trials):
    yield from (trial for trial in trials if not trial.agrees)
    for command in ("drain", "consolidate"):
        own = [trial for trial in trials if trial.command == command]
        given = Counter(trial.is_yes for trial in own)
        false = Counter(trial.is_yes for trial in own if not trial.agrees)
        noes = f", {given[False]} noes ({false[False]} false)" if command == "drain" else ""
        yield f"{command}: {given[True]} yeses ({false[True]} false){noes}"
