"""The checker can fail: each of these bugs is caught by the seeds that CI runs."""

import pytest
from msgspec.structs import replace

from hostler import Scheduler
from hostler.actors import binding_steps, evictor, modeler
from hostler.actors.access import PluginCluster
from hostler.actors.binder import Binder
from hostler.actors.messages import Failure
from hostler.cluster.embedded import pod_status
from hostler.engine.cache import Cached
from hostler.scheduling import updates
from hostler.scheduling.parking import Parking
from hostler.testing import Violation, run_simulation
from hostler_plugins.gangs.plugin import Gangs
from hostler_plugins.queues.reservations import Reservations
from hostler_plugins.queues.tree import Usage
from hostler_plugins.volumes.prebind import ClaimBinding
from tests.actors.stage import hang
from tests.simulation.test_seeds import SEEDS

outdated, bind, resume = Cached.outdated, PluginCluster.bind, Scheduler.resume
set_nomination = updates._set_nomination


def nothing(*arguments):
    return None


def only_nominate(store, update):
    return set_nomination(store, update) if update.record else []


def only_drop(store, update):
    return [] if update.record else set_nomination(store, update)


async def release_unchecked(self, placement):
    await self._release(placement, self._in_doubt.pop(placement.pod.uid, (None,))[0])


async def do_nothing(attempt):
    pass


def miss_a_row(self):
    rows = outdated(self)
    return rows if rows is None else rows[1:]


async def bind_by_name(self, pod, node_name):
    await bind(self, replace(pod, metadata=replace(pod.metadata, uid="")), node_name)


def sure_failure(message, **how):
    return Failure(message, **how | {"may_yet_land": False})


BUGS = {
    "an assumption is released on time alone": (
        modeler.ModelerActor,
        "_check",
        release_unchecked,
        "was bound",
    ),
    "unreserve is skipped": (modeler, "unreserve", do_nothing, "neither bound nor unreserved"),
    "a cached row stays stale": (Cached, "outdated", miss_a_row, "was bound|is pending, and fits"),
    "a binding ignores the UID": (PluginCluster, "bind", bind_by_name, "no such decision"),
    "a timeout is taken for a failure": (binding_steps, "Failure", sure_failure, "was bound"),
    "a standby leads before it has caught up": (
        Scheduler,
        "resume",
        lambda self, seen: resume(self),
        "was bound",
    ),
    "parked pods are never woken": (Parking, "helped_by", lambda self, changes: {}, "and fits|status of"),
    "a decision is not checked again": (Binder, "_outdated", nothing, "known to be gone"),
    "a reset claimRef goes unnoticed": (ClaimBinding, "guard", hang, "still assumed"),
    "a nomination outlasts its node": (
        updates,
        "_displace",
        nothing,
        "no pending pod needs|still nominated",
    ),
    "a deleted preemptor keeps its room": (
        updates,
        "_set_nomination",
        only_nominate,
        "no pending pod needs|still nominated",
    ),
    "evictions go on for a pod that is bound": (evictor, "stands", lambda *_: True, "no pending pod needs"),
    "a new leader ignores nominations": (updates, "_set_nomination", only_drop, "still terminating"),
    "a status write lands after the binding": (pod_status, "denies_binding", nothing, "should say"),
}


CAUGHT_BY = {
    "a binding ignores the UID": 5,
    "a timeout is taken for a failure": 13,
    "a decision is not checked again": 18,
    "a reset claimRef goes unnoticed": 5,
    "a nomination outlasts its node": 145,
    "a deleted preemptor keeps its room": 62,
    "evictions go on for a pod that is bound": 36,
}
"""The search begins at a seed that has caught the bug before, which only saves time."""


@pytest.mark.parametrize("title", BUGS)
def test_a_planted_bug_is_caught(title, monkeypatch):
    (owner, name, bug, complaint), first = BUGS[title], CAUGHT_BY.get(title, 0)
    monkeypatch.setattr(owner, name, bug)
    with pytest.raises(Violation, match=complaint):
        [run_simulation((first + seed) % len(SEEDS)) for seed in SEEDS]


shortages, borrows, binding = Usage.shortages, Usage.borrows, Reservations.binding


def without_own_limit(self, queue, demand):
    return (shortage for shortage in shortages(self, queue, demand) if shortage[0] is not queue)


def borrows_once_it_runs(self, queue, demand):
    return borrows(self, queue, demand) if any(demand.values()) else any(self.of(queue).values())


def by_a_quarter_of_limit(self, job, queue, priority, limit_s, demand):
    return binding(self, job, queue, priority, limit_s / 4, demand)


TEAM_BUGS = {
    "a queue's own limit is ignored": (Usage, "shortages", without_own_limit, "over its limit", 2),
    "any queue may be reclaimed from": (Usage, "borrows", borrows_once_it_runs, "within its guarantee", 1),
    "members are evicted one by one": (Gangs, "running_gang", nothing, "a preemption has left", 4),
    "a job that ends too late backfills": (Reservations, "binding", by_a_quarter_of_limit, "it delays", 6),
    "nobody reserves": (Reservations, "is_due", nothing, "a job starves", 12),
}


@pytest.mark.parametrize(("owner", "name", "bug", "complaint", "first"), TEAM_BUGS.values(), ids=TEAM_BUGS)
def test_a_bug_that_is_planted_among_teams_is_caught(owner, name, bug, complaint, first, monkeypatch):
    """The search begins at a seed that has caught it before, which only saves time."""
    monkeypatch.setattr(owner, name, bug)
    with pytest.raises(Violation, match=complaint):
        [run_simulation(first + seed, teams=True) for seed in SEEDS]
