"""Builders, fakes and checks, for testing plugins and programs that embed Hostler."""

from hostler.testing.builders import make_node, make_pod
from hostler.testing.cache_check import check_plugin
from hostler.testing.fake_modeler import FakeModeler
from hostler.testing.harness import schedule
from hostler.testing.random_cluster import random_objects
from hostler.testing.simulation.checker import Violation
from hostler.testing.simulation.run import run_simulation

__all__ = [
    "FakeModeler",
    "Violation",
    "check_plugin",
    "make_node",
    "make_pod",
    "random_objects",
    "run_simulation",
    "schedule",
]
