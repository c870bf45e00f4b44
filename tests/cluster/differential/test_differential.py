"""Hostler and the real kube-scheduler must agree on every probe of seeded random clusters.

``HOSTLER_DIFFERENTIAL_SEEDS=7,100:200`` runs those seeds in place of the usual ones.
"""

import os
from collections import Counter

import pytest
import trio

from tests.cluster.control_plane import ControlPlane
from tests.cluster.differential.comparison import FORMS, differences, save
from tests.cluster.differential.oracle import API_SERVER_FLAGS, Oracle
from tests.cluster.differential.scenario import Scenario
from tests.cluster.differential.stage import staged

USUAL_SEEDS = "125,130,134,140,145,149"
"""Between them they cover every scorer, volumes, devices and preemption, as long as the generator stays."""


def seeds():
    for part in os.environ.get("HOSTLER_DIFFERENTIAL_SEEDS", USUAL_SEEDS).split(","):
        yield from range(*map(int, part.split(":"))) if ":" in part else [int(part)]


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(flags=API_SERVER_FLAGS) as plane:
        yield plane


@pytest.fixture(scope="module")
def oracle(plane):
    return Oracle(plane)


@pytest.mark.parametrize("seed", list(seeds()))
def test_verdicts_are_those_of_kube_scheduler(plane, oracle, seed, tmp_path, record_property):
    scenario = Scenario(seed)
    with staged(plane, scenario.documents) as dump:
        expected = oracle.verdicts(scenario)
    save(tmp_path, dump, scenario, expected)
    record_property("probes", dict(Counter(verdict.outcome for verdict in expected.values())))
    for form in FORMS:
        found, excused = trio.run(differences, tmp_path / form, expected)
        record_property(f"known differences in {form}", dict(excused))
        assert not found, "\n".join([f"{tmp_path / form}, with config.json beside it:", *found])
