"""Hostler and the real kube-scheduler must agree on every probe of seeded random clusters.

``HOSTLER_DIFFERENTIAL_SEEDS=7,100:200`` runs those seeds in place of the usual ones, and
``HOSTLER_DIFFERENTIAL_VERSION=1.33`` runs them on that version.
"""

import os
from collections import Counter

import pytest
import trio

from hostler import Features
from tests.cluster.control_plane import OLDEST, ControlPlane
from tests.cluster.differential.comparison import FORMS, differences, save
from tests.cluster.differential.oracle import API_SERVER_FLAGS, Oracle
from tests.cluster.differential.scenario import Scenario
from tests.cluster.differential.stage import staged
from tests.seeds import seeds

USUAL_SEEDS = "125,130,134,140,145,149"
"""Between them they cover every scorer, volumes, devices and preemption, as long as the generator stays."""


def runs():
    """Versions and seeds. An empty version is that of the usual control plane."""
    version = os.environ.get("HOSTLER_DIFFERENTIAL_VERSION", "")
    yield from ((version, seed) for seed in seeds("HOSTLER_DIFFERENTIAL_SEEDS", USUAL_SEEDS))
    if not version and "HOSTLER_DIFFERENTIAL_SEEDS" not in os.environ:
        yield OLDEST, 125


@pytest.fixture(scope="module")
def plane(request):
    with ControlPlane(flags=API_SERVER_FLAGS, version=request.param) as plane:
        yield plane


@pytest.fixture(scope="module")
def oracle(plane):
    return Oracle(plane)


@pytest.mark.parametrize(("plane", "seed"), list(runs()), indirect=["plane"], scope="module")
def test_verdicts_are_those_of_kube_scheduler(plane, oracle, seed, tmp_path, record_property):
    version = plane.request("GET", "/version")["gitVersion"]
    scenario = Scenario(seed, Features.of(version))
    with staged(plane, scenario.documents) as dump:
        expected = oracle.verdicts(scenario)
    save(tmp_path, dump, scenario, expected)
    record_property("probes", dict(Counter(verdict.outcome for verdict in expected.values())))
    for form in FORMS:
        found, excused = trio.run(differences, tmp_path / form, expected, version)
        record_property(f"known differences in {form}", dict(excused))
        assert not found, "\n".join([f"{tmp_path / form}, with config.json beside it:", *found])
