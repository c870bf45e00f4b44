import math

import anyio
import pytest

from hostler import EmbeddedCluster, Plugin, Profile, Service
from hostler.cluster.errors import Refused
from hostler.framework.config import LeaderElection
from hostler.objects import CronJob, Node, Pod
from hostler.service import demo
from hostler.service.leadership import lease_name
from hostler.service.time_budget import TimeBudget
from hostler.testing import make_node, make_pod
from tests.service.desk import serving


class SlowToBind(EmbeddedCluster):
    binding_s = 3

    async def bind(self, pod, node_name):
        await anyio.sleep(self.binding_s)
        await super().bind(pod, node_name)


@pytest.mark.parametrize(
    ("binding_s", "stopped_at", "node"), [(3, 3, "a"), (99, 5, "")], ids=["ends", "hangs"]
)
async def test_stopping_waits_a_while_for_a_binding_and_starts_no_other(
    virtual_time, binding_s, stopped_at, node
):
    cluster = SlowToBind([make_node("a"), make_pod("in-flight")])
    cluster.binding_s = binding_s
    async with serving(cluster=cluster) as desk:
        desk.service.stop()
        await anyio.sleep(1)
        cluster.add([make_pod("late")])
        assert (await desk.http.get("/readyz")).status_code == 503
    assert anyio.current_time() == stopped_at
    assert [pod.spec.node_name for pod in cluster.objects(Pod)] == [node, ""]


async def test_a_service_that_was_stopped_before_it_ran_returns(virtual_time):
    service = Service(EmbeddedCluster(), listener=None)
    service.stop()
    with anyio.fail_after(1):
        await service.run()


async def test_health_fails_while_the_cycle_is_stuck_and_only_then(virtual_time):
    class Hangs(Plugin):
        timeout_s = math.inf

        async def pre_filter(self, pod):
            await anyio.sleep(100)

    async def health_after(seconds):
        await anyio.sleep(seconds)
        response = await desk.http.get("/healthz")
        return response.status_code, response.text

    async with serving([make_node("a")], [Profile.default().with_plugin(Hangs)]) as desk:
        assert await health_after(1000) == (200, "ok")
        desk.cluster.add([make_pod("web")])
        assert await health_after(50) == (200, "ok")
        assert await health_after(21) == (500, "the snapshot has been on loan for 70 s")
        assert await health_after(40) == (200, "ok")


async def test_health_fails_when_an_actor_takes_no_mail(virtual_time, monkeypatch):
    monkeypatch.setattr("hostler.actors.binder.Binder.run", lambda self: anyio.sleep_forever())
    async with serving([make_node("a"), make_pod("web")]) as desk:
        await anyio.sleep(70)
        response = await desk.http.get("/healthz")
        assert (response.status_code, response.text[:35]) == (500, "the binder has taken no message for")


async def test_a_changed_file_is_applied_and_a_bad_or_missing_one_is_not(virtual_time, tmp_path):
    (config := tmp_path / "hostler.toml").write_text("version = 1\n")

    async def node_after_a_while():
        await anyio.sleep(2)
        return desk.cluster.objects(Pod)[0].spec.node_name

    objects = [make_node("a", taints=["closed"]), make_pod("web")]
    async with serving(objects, config, scheduler_name="mine") as desk:
        config.write_text("version = ")
        assert await node_after_a_while() == ""
        config.unlink()
        assert await node_after_a_while() == ""
        config.write_text("version = 1\n[[profiles]]\nplugins.TaintToleration.enabled = false\n")
        assert await node_after_a_while() == "a"
        desk.service.reread_config()
        await anyio.sleep(10)
        assert (await desk.get("/api/statistics"))["profiles"] == ["mine"]
        metrics = await desk.get("/metrics")
        for result in "applied", "refused":
            assert f'hostler_config_reloads_total{{result="{result}"}} 2.0' in metrics


async def test_profiles_that_need_a_forbidden_kind_are_refused_until_it_is_allowed(virtual_time):
    class Guarded(EmbeddedCluster):
        forbidden = CronJob

        async def list(self, kind):
            if kind is self.forbidden:
                raise Refused("cronjobs is forbidden")
            return await super().list(kind)

    class Nosy(Plugin):
        watches = (CronJob,)

        def filter(self, pod, node):
            return None

    profiles = [Profile.default("nosy").with_plugin(Nosy)]
    async with serving(cluster=Guarded([make_node("a")])) as desk:
        with pytest.raises(Refused, match="cronjobs"):
            await desk.service.reload(profiles)
        desk.cluster.add([make_pod("before")])
        desk.cluster.forbidden = None
        await anyio.sleep(1)
        await desk.service.reload(profiles)
        desk.cluster.add([make_pod("after")])
        assert [each["profile"] for each in (await desk.get("/api/decisions"))["decisions"]] == [
            "nosy",
            "hostler",
        ]


@pytest.mark.parametrize(
    ("busy", "least", "most"), [(True, 0.05, 0.1), (False, 0.99, 1.01)], ids=["busy", "idle"]
)
async def test_clients_together_get_a_small_share_while_pods_are_scheduled(virtual_time, busy, least, most):
    budget, turns = TimeBudget(), []

    async def ask_without_pause():
        while True:
            async with budget.turn():
                turns.append(await anyio.sleep(0.1))

    async with anyio.create_task_group() as clients:
        for _ in range(4):
            clients.start_soon(ask_without_pause)
        for _ in range(200):
            if busy:
                budget.note_scheduling()
            await anyio.sleep(0.1)
        clients.cancel_scope.cancel()
    assert least <= len(turns) / 200 <= most


async def test_the_demo_goes_on_within_its_bounds(virtual_time, monkeypatch, nursery):
    monkeypatch.setattr(demo, "MAX_PODS", 40)
    async with serving([make_pod("mine")]) as desk:
        nursery.start_soon(demo.run_demo, desk.cluster)
        await anyio.sleep(16.1)  # through its stream several times
        statistics = await desk.get("/api/statistics")
        assert statistics["decision_count"] > 300
        assert 20 <= statistics["placed_pods"] <= len(desk.cluster.objects(Pod)) <= 48
        assert "demo/archive-0" in str(await desk.get("/api/pending"))
        assert (await desk.cluster.get(Pod, "default/mine")).spec.node_name
        assert [node.name for node in desk.cluster.objects(Node) if node.spec.unschedulable] == ["node-00001"]


LEASES = {
    "after the first profile": ("", ["batch", "web"], "batch"),
    "kube-scheduler's own": ("", ["hostler", "default-scheduler"], "kube-scheduler"),
    "as configured": ("mine", ["default-scheduler"], "mine"),
}


@pytest.mark.parametrize(("configured", "names", "expected"), LEASES.values(), ids=LEASES)
def test_the_lease_is_named(configured, names, expected):
    assert lease_name(LeaderElection(name=configured), [Profile(name=name) for name in names]) == expected
