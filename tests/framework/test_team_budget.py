"""The example of a plugin with state, and the check that catches the wrong way to keep it."""

import runpy
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest

from hostler import (
    ClusterSnapshot,
    EmbeddedCluster,
    NoNodePassed,
    Plugin,
    Profile,
    Scheduler,
    Status,
    load_config,
)
from hostler.objects import Pod
from hostler.planning import explain, simulate
from hostler.testing import check_plugin, make_node, make_pod, schedule
from tests.actors.stage import Stage
from tests.framework.plugins import plugin

EXAMPLES = Path(__file__).parents[2] / "examples"
TeamBudget = runpy.run_path(str(EXAMPLES / "team_budget.py"))["TeamBudget"]
GPU = "nvidia.com/gpu"
NODES = [make_node(name, allocatable={GPU: 8}) for name in "ab"]


def budget(limit=4):
    return Profile.default().with_plugin(TeamBudget, {"limits": {"red": limit}})


def job(name, gpus=4, team="red", **fields):
    return make_pod(name, requests={GPU: gpus}, labels={"team": team}, **fields)


@asynccontextmanager
async def running(cluster, profile=None):
    async with Scheduler(cluster, [profile or budget()], every_pod=True) as scheduler:
        await scheduler.settle()
        yield scheduler


@pytest.mark.parametrize(
    "leave",
    [
        lambda cluster: cluster.delete(Pod, "default/first"),
        lambda cluster: cluster.patch(Pod, "default/first", {"status": {"phase": "Succeeded"}}, status=True),
        lambda cluster: cluster.patch(Pod, "default/first", {"metadata": {"labels": {"team": "blue"}}}),
    ],
    ids=["deleted", "finished", "relabelled"],
)
async def test_a_parked_pod_gets_the_budget_that_another_gives_back(autojump_clock, leave):
    cluster = Stage(*NODES, job("first"), job("second"), job("other", team="blue"))
    async with running(cluster) as scheduler:
        assert cluster.bound().keys() == {"first", "other"}
        await cluster.delete(Pod, "default/other")
        await scheduler.settle()
        assert [each.failures for each in await scheduler.inspection.waiting()] == [1]
        await leave(cluster)
        await scheduler.settle()
        assert "second" in cluster.bound()


def test_a_pod_that_is_released_gives_its_share_back():
    doorman = plugin(
        permit=lambda pod, node_name: Status.unschedulable("no") if pod.name == "first" else None
    )
    decisions = schedule([*NODES, job("first"), job("second")], budget().with_plugin(doorman))
    assert [bool(decisions[f"default/{name}"].node_name) for name in ("first", "second")] == [False, True]


async def test_it_survives_a_reload_and_a_restart(autojump_clock):
    cluster = Stage(*NODES, *(job(name) for name in "xyz"))
    async with running(cluster) as scheduler:
        for limit, count in (4, 1), (8, 2):
            await scheduler.reload([budget(limit)])
            await scheduler.settle()
            assert len(cluster.bound()) == count
    async with running(cluster, budget(8)):
        assert len(cluster.bound()) == 2


async def test_preemption_takes_the_budget_from_a_lesser_pod_of_the_team(autojump_clock):
    placed = [job("old", node_name="a"), job("other", team="blue", node_name="a")]
    result = await simulate([*NODES, *placed, job("urgent", priority=10)], [budget()])
    assert [each.pod for each in [*result.preempted, *result.placed]] == ["default/old", "default/urgent"]


async def test_a_nominated_pod_holds_its_share_until_it_goes(autojump_clock):
    full = [job(f"blue-{node}", 8, "blue", node_name=node) for node in "ab"]
    small = make_node("small", allocatable={GPU: 1})
    cluster = EmbeddedCluster(
        [*NODES, small, *full, job("urgent", priority=10), job("little", 1)], instant_pods=False
    )
    for restarted in False, True:
        async with running(cluster) as scheduler:
            assert (await cluster.get(Pod, "default/urgent")).status.nominated_node_name
            assert not (await cluster.get(Pod, "default/little")).spec.node_name
            if restarted:
                await cluster.delete(Pod, "default/urgent")
                await scheduler.settle()
    assert (await cluster.get(Pod, "default/little")).spec.node_name == "small"


def test_a_fork_gives_back_what_it_took_and_a_gang_counts_its_own_members():
    snapshot = ClusterSnapshot(NODES, [budget()])
    with snapshot.forked():
        snapshot.schedule_pod(job("first"), "a")
        with pytest.raises(NoNodePassed, match="exceed its budget"):
            snapshot.schedule_pod_on_any_node_matching(job("second"))
    snapshot.schedule_pod(job("second"), "a")
    gang = [job(name, 3, annotations={"hostler/gang": "g", "hostler/gang-min-member": "2"}) for name in "xy"]
    assert not any(decision.node_name for decision in schedule([*NODES, *gang], budget()).values())


async def test_explain_charges_nothing_and_the_profile_file_works(autojump_clock):
    profiles = load_config(EXAMPLES / "team_budget.toml").profiles
    found = await explain([*NODES, job("x"), job("y"), job("big", 5)], profiles=profiles)
    assert [bool(each.node) for each in found] == [True, True, False]


class Ledger(Plugin):
    """The wrong way."""

    limit = 100

    def __init__(self, args, handle):
        super().__init__(args, handle)
        self.used = Counter()

    def pre_filter(self, pod):
        return Status.unschedulable("over budget") if self.used[pod.namespace] >= self.limit else None

    def reserve(self, pod, node_name):
        self.used[pod.namespace] += 1

    def unreserve(self, pod, node_name):
        self.used[pod.namespace] -= 1


class RefusesInReserve(Ledger):
    def pre_filter(self, pod):
        return None

    def reserve(self, pod, node_name):
        self.used[pod.namespace] += 1
        return Status.unschedulable("over budget") if self.used[pod.namespace] > self.limit else None


class RateLimit(Plugin):
    next_at = 0

    def reserve(self, pod, node_name):
        if anyio.current_time() < self.next_at:
            return Status.unschedulable("too soon")
        self.next_at = anyio.current_time() + 60
        return None


@pytest.mark.parametrize("ledger", [Ledger, RefusesInReserve])
@pytest.mark.parametrize("objects", [None, [*NODES, job("x")]], ids=["random", "one pod"])
def test_the_check_catches_a_ledger_that_leaks(ledger, objects):
    with pytest.raises(AssertionError, match=f"{ledger.__name__} still counts pods that have left"):
        check_plugin(ledger, objects, changes=10)


@pytest.mark.parametrize("sound", [budget(), RateLimit], ids=["budget", "rate limit"])
def test_the_check_passes_sound_plugins(sound):
    check_plugin(sound, [*NODES, job("x"), job("y", 1), job("z", team="blue")], changes=10)
