"""Plans of `drain` and `consolidate` must work on a real control plane, and a "no" must fail there.

``HOSTLER_PLANNER_SEEDS=7,100:200`` runs those seeds in place of the usual ones.
"""

from collections import Counter

import pytest

from tests.cluster.control_plane import ControlPlane
from tests.cluster.planners.cluster import API_SERVER_FLAGS, Cluster
from tests.cluster.planners.scenario import Scenario
from tests.cluster.planners.trials import run_trials
from tests.seeds import seeds

USUAL_SEEDS = "0:4"
MOST_DISAGREEMENT_PERCENT = 5
"""kube-scheduler breaks ties at random, so a drain that Hostler refuses may work by luck. For that
reason even the shortest run may have one false "no"."""


@pytest.fixture(scope="module")
def real_cluster():
    with ControlPlane(flags=API_SERVER_FLAGS) as plane:
        yield Cluster(plane)


@pytest.fixture(scope="module")
def trials():
    """Those of all the seeds so far."""
    return []


@pytest.mark.parametrize("seed", list(seeds("HOSTLER_PLANNER_SEEDS", USUAL_SEEDS)))
def test_no_yes_strands_a_pod(real_cluster, trials, seed, tmp_path):
    own = list(run_trials(real_cluster, Scenario(seed), tmp_path / "cluster.json"))
    trials += own
    if false_yeses := [trial for trial in own if trial.is_false_yes]:
        lines = [line for each in false_yeses for line in (str(each), *map(": ".join, each.outcome.failures))]
        pytest.fail("\n".join(lines), pytrace=False)


def test_nearly_all_answers_agree(trials, capsys):
    assert trials, "this test sums up the one before it, and cannot run alone"
    disagreements = [trial for trial in trials if not trial.agrees]
    with capsys.disabled():
        print("", *disagreements, sep="\n")
        for command in ("drain", "consolidate"):
            print(f"{command}: {tally([trial for trial in trials if trial.command == command])}")
        print(f"in all: {tally(trials)}")
    assert len(disagreements) <= max(1, len(trials) * MOST_DISAGREEMENT_PERCENT // 100)


def tally(trials):
    given = Counter(trial.is_yes for trial in trials)
    false = Counter(trial.is_yes for trial in trials if not trial.agrees)
    return (
        f"{len(trials)} answers, {given[True]} yes, {given[False]} no, {false[True]} false yes, "
        f"{false[False]} false no, {1 - false.total() / len(trials):.1%} agree"
    )
