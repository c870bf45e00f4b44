import pytest
import trio

from hostler.cluster.errors import Unavailable
from hostler.controllers import run_stateful_sets
from hostler.controllers.replica_count import write_replica_count
from hostler.objects import PersistentVolumeClaim, Pod, StatefulSet
from hostler.testing import make_pod
from hostler.workloads.ownership import Ownership, address_of
from tests.controllers.stage import Stage, make_set, owned_by, template

UNREADY = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
READY = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}


async def rolled_out(nursery, **spec):
    stage = await Stage([make_set(**spec)]).start(nursery)
    await stage.bind_all()
    stage.take_log()
    return stage


async def edit(stage, **spec):
    await stage.change(StatefulSet, "web", {"spec": spec})


def images(stage):
    return [pod.spec.containers[0].image for _, pod in sorted(stage.named(Pod).items())]


async def test_an_ordered_set_stops_at_its_first_unplaced_pod(nursery):
    stage = await Stage([make_set()]).start(nursery)
    assert stage.take_log() == "+web-0"
    assert stage.controllers.waiting() == {"default/web-1": "default/web-0", "default/web-2": "default/web-0"}
    await stage.bind_all()
    assert stage.take_log() == "+web-1 +web-2"
    assert stage.controllers.waiting() == stage.controllers.blockers() == {}
    assert stage.named(StatefulSet)["web"].status.replicas == 3


async def test_a_parallel_set_does_not_wait(nursery):
    stage = await Stage([make_set(podManagementPolicy="Parallel")]).start(nursery)
    assert stage.controllers.blockers() == {}
    await edit(stage, replicas=1)
    assert stage.take_log() == "+web-0 +web-1 +web-2 -web-2 -web-1"


NEW = {"template": template("app:2")}
PARTITION = {"updateStrategy": {"rollingUpdate": {"partition": 2}}}


@pytest.mark.parametrize(
    ("spec", "changes", "log"),
    [
        pytest.param({}, {"replicas": 5}, "+web-3 +web-4", id="up"),
        pytest.param({}, {"replicas": 0}, "-web-2 -web-1 -web-0", id="down"),
        pytest.param({}, {"ordinals": {"start": 2}}, "+web-3 +web-4 -web-1 -web-0", id="start"),
        pytest.param({}, NEW, "-web-2 +web-2 -web-1 +web-1 -web-0 +web-0", id="rolling"),
        pytest.param({}, {**NEW, "replicas": 1}, "-web-2 -web-1 -web-0 +web-0", id="shrinks first"),
        pytest.param(PARTITION, NEW, "-web-2 +web-2", id="partition"),
        pytest.param(
            {**PARTITION, "ordinals": {"start": 5}}, NEW, "-web-7 +web-7", id="partition from start"
        ),
        pytest.param({"updateStrategy": {"type": "OnDelete"}}, NEW, "", id="on delete"),
        pytest.param(
            {"podManagementPolicy": "Parallel"},
            NEW,
            "-web-2 +web-2 -web-1 +web-1 -web-0 +web-0",
            id="parallel",
        ),
    ],
)
async def test_the_order_of_changes(nursery, spec, changes, log):
    stage = await rolled_out(nursery, **spec)
    await edit(stage, **changes)
    await stage.bind_all()
    assert stage.take_log() == log


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        pytest.param(PARTITION, ["app:1", "app:1", "app:2"], id="partition"),
        pytest.param({"updateStrategy": {"type": "OnDelete"}}, ["app:2", "app:1", "app:1"], id="on delete"),
    ],
)
async def test_the_template_that_a_deleted_pod_comes_back_with_after_a_restart(nursery, spec, expected):
    async with trio.open_nursery() as first:
        stage = await rolled_out(first, **spec)
        first.cancel_scope.cancel()
    await edit(stage, **NEW)
    await stage.start(nursery)
    await stage.bind_all()
    await stage.evict("web-0")
    assert images(stage) == expected


@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
@pytest.mark.parametrize("phase", ["Pending", "Running"])
async def test_a_stuck_rollout_recovers_when_the_template_is_put_back(nursery, policy, phase):
    stage = await rolled_out(nursery, podManagementPolicy=policy)
    await edit(stage, template=template("broken"))
    await stage.change(Pod, "web-2", {"status": {"phase": phase}})
    assert stage.take_log() == "-web-2 +web-2"
    await edit(stage, template=template())
    await stage.bind_all()
    assert (stage.take_log(), images(stage)) == ("-web-2 +web-2", ["app:1"] * 3)


async def test_an_unready_pod_holds_up_creations_deletions_and_updates(nursery):
    stage = await rolled_out(nursery)
    await stage.change(Pod, "web-0", UNREADY)
    for changes in ({"replicas": 4}, NEW, {"replicas": 2}):
        await edit(stage, **changes)
    assert (stage.take_log(), stage.controllers.blockers()) == ("", {"default/web": "default/web-0"})
    await stage.change(Pod, "web-0", READY)
    assert stage.take_log() == "-web-2 -web-1 +web-1"


async def test_the_blocker_stays_until_a_restart_finds_the_first_unhealthy_pod(nursery):
    async with trio.open_nursery() as first:
        stage = await rolled_out(first)
        await stage.change(Pod, "web-2", UNREADY)
        await stage.change(Pod, "web-1", UNREADY)
        assert stage.controllers.blockers() == {"default/web": "default/web-2"}
        first.cancel_scope.cancel()
    await stage.start(nursery)
    assert stage.controllers.blockers() == {"default/web": "default/web-1"}


async def test_the_blocker_itself_may_be_deleted_and_replaced(nursery):
    stage = await Stage([make_set()]).start(nursery)
    await stage.evict("web-0")
    await stage.change(Pod, "web-0", {"status": {"phase": "Failed"}})
    await edit(stage, replicas=0)
    assert (stage.take_log(), stage.controllers.blockers()) == ("+web-0 +web-0 -web-0 +web-0 -web-0", {})


async def test_a_terminating_pod_blocks_until_it_is_gone(nursery, autojump_clock):
    stage = await Stage([make_set()], instant_pods=False).start(nursery, stop_delay_s=30)
    await stage.bind_all()
    await edit(stage, replicas=1)
    await trio.sleep(29)
    assert [bool(pod.metadata.deletion_timestamp) for pod in stage.objects(Pod)] == [False, False, True]
    await trio.sleep(32)
    assert list(stage.named(Pod)) == ["web-0"]


@pytest.mark.parametrize(("offline", "counts"), [(False, [1, 2, 3]), (True, [3, 3, 3])])
async def test_min_ready_seconds(nursery, autojump_clock, offline, counts):
    stage = await Stage([make_set(minReadySeconds=10)]).start(nursery, offline=offline)
    for count in counts:
        await stage.bind_all()
        await trio.sleep(9)
        assert len(stage.objects(Pod)) == count
        await trio.sleep(1.1)


async def test_replicas_have_stable_labels_and_claims_that_outlive_them(nursery):
    stage = await rolled_out(
        nursery, replicas=2, volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": CLAIM}]
    )
    pod = stage.named(Pod)["web-1"]
    assert pod.metadata.labels["statefulset.kubernetes.io/pod-name"] == "web-1"
    assert pod.spec.volumes[0].persistent_volume_claim.claim_name == "data-web-1"
    await edit(stage, replicas=0)
    assert list(stage.named(PersistentVolumeClaim)) == ["data-web-0", "data-web-1"]


CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


async def test_pods_from_another_controller_are_rolled_only_when_the_template_changes(nursery):
    dumped = make_pod(
        "web-0",
        node_name="node",
        labels={"app": "web", "controller-revision-hash": "web-theirs"},
        metadata=owned_by("StatefulSet", "web"),
    )
    stage = await Stage([make_set(replicas=1), dumped]).start(nursery)
    assert stage.take_log() == ""
    await edit(stage, **NEW)
    assert stage.take_log() == "-web-0 +web-0"


async def test_a_refused_pod_is_reported_and_tried_again(nursery, autojump_clock):
    stage = await Stage([make_set(template=template(priorityClassName="gold"))]).start(nursery)
    assert "no PriorityClass 'gold'" in stage.controllers.failures()["default/web"]
    await stage.create({"kind": "PriorityClass", "metadata": {"name": "gold"}, "value": 5})
    await trio.sleep(5)
    assert (stage.take_log(), stage.controllers.failures()) == ("+web-0", {})


class SlowPods(Stage):
    async def watch(self, kind, since, deliver):
        async def late(events):
            await trio.sleep(10 if kind is Pod else 0)
            await deliver(events)

        await super().watch(kind, since, late)


async def test_a_late_watch_does_not_let_a_second_step_through(nursery, autojump_clock):
    stage = await SlowPods([make_set(replicas=2)]).start(nursery, run_stateful_sets)
    await edit(stage, replicas=3)
    assert (stage.take_log(), stage.controllers.failures()) == ("+web-0", {})
    for _ in range(3):
        await stage.bind_all()
        await trio.sleep(60)
    assert stage.take_log() == "+web-1 +web-2"
    await edit(stage, replicas=1)
    await edit(stage, replicas=3, ordinals={"start": 1})
    assert stage.take_log() == "-web-2"


def aged(name, year):
    return make_set(name, metadata={"creationTimestamp": f"{year}-01-01T00:00:00Z"})


@pytest.mark.parametrize(
    ("sets", "metadata", "owners"),
    [
        pytest.param([aged("a", 2021), aged("b", 2020)], {}, ["default/b"], id="oldest"),
        pytest.param([aged("b", 2020), aged("a", 2020)], {}, ["default/a"], id="name breaks a tie"),
        pytest.param(
            [aged("a", 2020), aged("b", 2021)], owned_by("StatefulSet", "b"), ["default/b"], id="owned"
        ),
        pytest.param([aged("a", 2020)], owned_by("ReplicaSet", "a"), [], id="another kind's"),
        pytest.param([aged("a", 2020)], {"namespace": "other"}, [], id="another namespace"),
        pytest.param([aged("a", 2020)], {"labels": {}}, [], id="not selected"),
    ],
)
def test_which_set_has_a_pod(sets, metadata, owners):
    ownership, pod = Ownership(), make_pod(labels={"app": "web"}, metadata=metadata)
    for each in sets:
        ownership.workload_changed(None, each)
    ownership.pod_changed(None, pod)
    assert [each.key for each in sets if ownership.pods(address_of(each)).all] == owners


class Failing(Stage):
    failures = patches = 0

    async def patch(self, *arguments, **options):
        self.patches += 1
        if self.patches <= self.failures:
            raise Unavailable("down")
        return await super().patch(*arguments, **options)


@pytest.mark.parametrize(("count", "failures", "patches"), [(1, 0, 0), (2, 0, 1), (2, 1, 2)])
async def test_the_status_is_written_only_if_it_differs(count, failures, patches):
    stage = Failing([make_set(status={"replicas": 1, "readyReplicas": 7})])
    stage.failures = failures
    await write_replica_count(stage, stage.objects(StatefulSet)[0], count)
    status = stage.objects(StatefulSet)[0].status
    assert (status.replicas, status.ready_replicas, stage.patches) == (count, 7, patches)


async def test_a_status_write_is_retried_on_a_fresh_set_and_only_once():
    stage = Failing([make_set()])
    stale = stage.objects(StatefulSet)[0]
    await edit(stage, replicas=9)
    await write_replica_count(stage, stale, 2)
    assert stage.objects(StatefulSet)[0].status.replicas == 2
    stage.patches, stage.failures = 0, 5
    with pytest.raises(Unavailable):
        await write_replica_count(stage, stale, 3)
    assert stage.patches == 2
