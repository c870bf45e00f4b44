"""Each kind of workload, changed in a running world."""

import json

import pytest
import trio

from hostler.manifests import dump
from hostler.objects import CronJob, DaemonSet, Deployment, Job, Pod, ReplicaSet, StatefulSet, to_document
from hostler.testing import make_node
from hostler.workloads.jobs import ending_of
from tests.controllers.stage import Stage
from tests.planning.plans import document, read, replica, workload

NODES = [make_node(name, cpu=8) for name in "abc"]


def rolling(surge, unavailable):
    return {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}


@pytest.mark.parametrize(
    ("strategy", "most", "fewest_ready"),
    [
        (rolling(1, 0), 5, 4),
        (rolling(0, 1), 4, 3),
        (rolling("50%", "50%"), 6, 2),
        ({"type": "Recreate"}, 4, 0),
    ],
)
async def test_a_deployment_rolls_out_within_its_limits(scene, strategy, most, fewest_ready):
    world = await scene(*NODES, workload("Deployment", "web", 4))
    await world.apply(workload("Deployment", "web", 4, cpu="2", strategy=strategy))
    assert (world.cpus(), world.most, world.fewest_ready) == (["2"] * 4, most, fewest_ready)


async def test_a_rollout_with_no_room_to_surge_is_stuck_until_it_is_undone(scene):
    before = workload("Deployment", "web", 3, cpu="5", strategy=rolling(1, 0))
    world = await scene(*NODES, before)
    await world.apply(workload("Deployment", "web", 3, cpu="6", strategy=rolling(1, 0)))
    assert [pod.ready for pod in world.pods()] == [True, True, True, False]
    await world.apply(before)
    assert (world.cpus(), len(world.cluster.objects(ReplicaSet))) == (["5"] * 3, 2)


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet", "StatefulSet"])
async def test_a_change_to_the_environment_alone_is_a_new_revision(scene, kind):
    def with_mode(mode):
        written = workload(kind, "web", None if kind == "DaemonSet" else 3)
        written["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "MODE", "value": mode}]
        return written

    world = await scene(*NODES, with_mode("old"))
    first = {pod.metadata.uid for pod in world.pods()}
    await world.apply(with_mode("old"))
    assert {pod.metadata.uid for pod in world.pods()} == first
    await world.apply(with_mode("new"))
    assert (len(world.pods()), first & {pod.metadata.uid for pod in world.pods()}) == (3, set())


async def test_a_rollout_waits_for_min_ready_seconds(scene):
    world = await scene(*NODES, workload("Deployment", "web", 2))
    world.cluster.clock.advance_to(started_s := world.cluster.clock.now_s + 60)
    slow = workload("Deployment", "web", 2, cpu="2", minReadySeconds=30, strategy=rolling(1, 0))
    await world.apply(slow, within_s=29)
    assert world.cpus() == ["1", "1", "2"]
    await world.apply()
    assert (world.cpus(), world.cluster.clock.now_s - started_s) == (["2", "2"], 60)


async def test_a_paused_deployment_only_scales(scene):
    world = await scene(*NODES, workload("Deployment", "web", 3))
    await world.apply(workload("Deployment", "web", 2, cpu="2", paused=True))
    assert world.cpus() == ["1", "1"]


@pytest.mark.parametrize(("strategy", "most", "fewest_ready"), [(rolling(0, 1), 3, 2), (rolling(1, 0), 4, 3)])
async def test_a_daemon_set_rolls_out_within_its_limits(scene, strategy, most, fewest_ready):
    world = await scene(*NODES, workload("DaemonSet", "agent"))
    await world.apply(workload("DaemonSet", "agent", cpu="2", updateStrategy=strategy))
    assert (world.cpus(), world.most, world.fewest_ready) == (["2"] * 3, most, fewest_ready)


async def test_a_daemon_set_follows_its_nodes(scene):
    agent = workload("DaemonSet", "agent", pod={"nodeSelector": {"pool": "x"}})
    world = await scene(make_node("a", labels={"pool": "x"}), agent)
    await world.apply(make_node("a"), make_node("b", labels={"pool": "x"}))
    assert [pod.spec.node_name for pod in world.pods()] == ["b"]


@pytest.mark.parametrize("kind", [Deployment, ReplicaSet, DaemonSet])
async def test_deleting_a_workload_removes_its_pods(scene, kind):
    world = await scene(*NODES, workload(kind.__name__, "web", None if kind is DaemonSet else 3))
    await world.cluster.delete(kind, "default/web")
    await world.apply()
    assert world.pods() + world.cluster.objects(ReplicaSet) == []


async def test_a_replacement_comes_from_the_template_with_what_webhooks_added(scene):
    resized = replica("web-1", "a", cpu="100m")
    sidecar = read(replica("x", cpu="250m"))[0].spec.containers[0]
    containers = (*resized.spec.containers, type(sidecar)("proxy", resources=sidecar.resources))
    stored = Pod(resized.metadata, type(resized.spec)(containers, node_name="a"))
    world = await scene(*NODES, workload("ReplicaSet", "web", 1), stored)
    await world.world.evict(world.pods()[0])
    await world.apply()
    [new] = world.pods()
    assert [str(each.resources.requests["cpu"]) for each in new.spec.containers] == ["1", "250m"]


def job(**spec):
    return document(
        "Job", "work", "batch/v1", spec={"template": workload("Job", "work")["spec"]["template"], **spec}
    )


IGNORE = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


@pytest.mark.parametrize(
    ("spec", "survived"),
    [
        ({"backoffLimit": 0}, 0),
        ({"backoffLimit": 2}, 2),
        ({"backoffLimit": 0, "podFailurePolicy": IGNORE}, 5),
    ],
)
async def test_evictions_count_against_a_job(scene, spec, survived):
    world, count = await scene(*NODES, job(**spec)), 0
    while world.pods() and count < 5:
        await world.world.evict(world.pods()[0])
        await world.apply()
        count += bool(world.pods())
    assert (count, bool(world.world.failures())) == (survived, survived < 5)


async def test_a_job_runs_each_index_once(nursery, autojump_clock):
    written = job(completions=5, parallelism=2, completionMode="Indexed")
    written["spec"]["template"]["metadata"]["annotations"] = {"hostler/lifetime-seconds": "10"}
    stage = await Stage([make_node("node"), *read(written)]).start(nursery)
    for running in 2, 2, 1, 0:
        await stage.bind_all()
        assert sum(pod.ready for pod in stage.objects(Pod)) == running
        await trio.sleep(11)
    assert sorted(pod.name.split("-")[1] for pod in stage.objects(Pod)) == list("01234")
    assert ending_of(stage.objects(Job)[0]) == "Complete"


@pytest.mark.parametrize(("policy", "count"), [("Allow", 3), ("Forbid", 1), ("Replace", 1)])
async def test_a_cron_job_fires_on_schedule(nursery, autojump_clock, policy, count):
    spec = {"schedule": "*/10 * * * *", "concurrencyPolicy": policy, "jobTemplate": {"spec": job()["spec"]}}
    cron_job = next(
        obj for obj in read(document("CronJob", "tick", "batch/v1", spec=spec)) if type(obj) is CronJob
    )
    stage = await Stage([cron_job]).start(nursery)
    await trio.sleep(35 * 60)
    assert (len(stage.objects(Job)), len(stage.objects(Pod))) == (count, count)


async def test_a_job_that_has_failed_is_not_revived_by_applying_it_again(scene):
    world = await scene(*NODES, job(backoffLimit=0))
    await world.world.evict(world.pods()[0])
    await world.apply()
    await world.apply(job(backoffLimit=0))
    assert world.pods() == []


async def test_a_paused_rollout_scales_in_proportion(scene):
    world = await scene(*NODES, workload("Deployment", "web", 8))
    await world.apply(workload("Deployment", "web", 8, cpu="9", strategy=rolling(0, 4)))
    await world.apply(workload("Deployment", "web", 4, cpu="9", paused=True))
    assert world.cpus() == ["1", "1", "9", "9"]


@pytest.mark.parametrize("with_deployment", [True, False])
async def test_a_change_rolls_out_though_the_dump_has_no_replica_set(scene, with_deployment):
    dumped = (await scene(*NODES, workload("Deployment", "web", 2))).cluster
    kept = [*dumped.objects(Pod), *(dumped.objects(Deployment) if with_deployment else ())]
    for cpu, cpus in ("1", ["1", "1"]), ("9", ["1", "1", "9"]):
        world = await scene(*NODES, *map(to_document, kept), workload("Deployment", "web", 2, cpu=cpu))
        assert world.cpus() == cpus


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet", "StatefulSet"])
async def test_what_saving_drops_is_no_change(scene, kind):
    def version(number):
        written = workload(kind, "web", None if kind == "DaemonSet" else 2)
        written["spec"]["template"]["metadata"]["annotations"] = {"checksum/secret": str(number)}
        return written

    world = await scene(*NODES, version(1))
    await world.apply(version(2))
    saved = json.loads(dump(world.cluster.objects()))
    for items in [saved], [saved, version(2)]:
        assert {pod.metadata.uid for pod in (await scene(*items)).pods()} == {
            pod.metadata.uid for pod in world.pods()
        }


async def test_pods_that_end_at_once_are_replaced_at_a_bounded_rate(nursery, autojump_clock, monkeypatch):
    monkeypatch.setattr("hostler.controllers.finished_pods.MAX_FINISHED_PODS", 30)
    written = workload("ReplicaSet", "web", 1)
    written["spec"]["template"]["metadata"]["annotations"] = {"hostler/lifetime-seconds": "0"}
    stage = await Stage(read(written)).start(nursery)
    for _ in range(3):
        await stage.bind_all()
        await trio.sleep(1)
    await stage.settled()
    assert (stage.take_log().count("+"), sum(pod.finished for pod in stage.objects(Pod))) == (61, 30)


@pytest.mark.parametrize(
    ("schedule", "count", "failure"), [("@every 15m", 2, ""), ("", 0, ""), ("soon", 0, "spec.schedule")]
)
async def test_other_schedules(nursery, autojump_clock, schedule, count, failure):
    spec = {"schedule": schedule, "jobTemplate": {"spec": job()["spec"]}}
    stage = await Stage(read(document("CronJob", "tick", "batch/v1", spec=spec))[:1]).start(nursery)
    await trio.sleep(35 * 60)
    assert len(stage.objects(Job)) == count
    assert [failure in each for each in stage.controllers.failures().values()] == [True] * bool(failure)


async def test_a_template_that_cannot_be_read_fails_only_its_set(nursery, autojump_clock):
    stage = await Stage(read(workload("StatefulSet", "db", 0))).start(nursery)
    containers = [{"name": "main", "resources": {"requests": {"cpu": "lots"}}}]
    await stage.change(
        StatefulSet, "db", {"spec": {"replicas": 1, "template": {"spec": {"containers": containers}}}}
    )
    assert "lots" in stage.controllers.failures()["default/db"]


@pytest.mark.parametrize(
    ("replicas", "cpu", "strategy", "cpus"),
    [(2, "9", "Recreate", ["9", "9"]), (1, "1", "RollingUpdate", ["1"])],
)
async def test_a_change_that_is_read_beside_its_dump_removes_pods_too(scene, replicas, cpu, strategy, cpus):
    dumped = (await scene(*NODES, workload("Deployment", "web", 2))).cluster.objects()
    changed = workload("Deployment", "web", replicas, cpu=cpu, strategy={"type": strategy})
    assert (await scene(*map(to_document, dumped), changed)).cpus() == cpus
