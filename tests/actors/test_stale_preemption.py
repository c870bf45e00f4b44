"""A preemption stops when it is no longer needed, and is neither lost nor repeated."""

import anyio
import pytest
from msgspec.structs import replace

from hostler import EmbeddedCluster, OutcomeUnknown, Profile, Refused, Scheduler, Status, Unavailable
from hostler.objects import HOSTNAME_LABEL, ZONE_LABEL, Node, Pod
from hostler.testing import make_node
from tests.actors.stage import Stage, failing, pod
from tests.framework.plugins import plugin, profile_with

GANG = {"hostler/gang": "g", "hostler/gang-min-member": "2"}
IN_ONE_ZONE = GANG | {"hostler/gang-topology-key": ZONE_LABEL}
PREEMPTORS = {
    "a pod": [pod("high", cpu=4, priority=10)],
    "a gang": [pod(f"high-{n}", cpu=2, priority=10, annotations=GANG) for n in range(2)],
    "a gang in a zone": [pod(f"high-{n}", cpu=2, priority=10, annotations=IN_ONE_ZONE) for n in range(2)],
}
every_preemptor = pytest.mark.parametrize("preemptors", PREEMPTORS.values(), ids=PREEMPTORS)


def two_full_nodes(**options):
    """The victim on ``a`` is the cheaper. No victim goes until the test removes it."""
    victims = [pod(f"on-{name}", cpu=4, node_name=name, priority=n) for n, name in enumerate("ab")]
    return Stage(*(make_node(name, zone=name) for name in "ab"), *victims, instant_pods=False, **options)


def add_cheaper_victim(cluster):
    cluster.add([make_node("c", zone="c"), pod("on-c", cpu=4, node_name="c", priority=-1)])


def begin_deleting(cluster, name):
    """As the API server does to a pod that has a finalizer."""
    old = cluster.pod(name)
    cluster.update(old, replace(old, metadata=replace(old.metadata, deletion_timestamp=cluster.clock.now)))


NODE_LOSSES = {
    "deleted": lambda cluster: EmbeddedCluster.delete(cluster, Node, "a"),
    "cordoned": lambda cluster: cluster.patch(Node, "a", {"spec": {"unschedulable": True}}),
}


@every_preemptor
@pytest.mark.parametrize("lose", NODE_LOSSES.values(), ids=NODE_LOSSES)
async def test_a_preemptor_that_loses_its_node_preempts_on_another(preemptors, lose, autojump_clock):
    async with Scheduler(cluster := two_full_nodes()):
        cluster.add(preemptors)
        await anyio.sleep(20)
        await lose(cluster)
        await anyio.sleep(2)
        assert cluster.terminating() == ["on-a", "on-b"]
        assert {cluster.pod(each.name).status.nominated_node_name for each in preemptors} == {"b"}


async def test_a_preemptor_is_tried_again_if_its_node_goes_while_it_is_being_tried(autojump_clock):
    async def slow(pod, *arguments):
        await anyio.sleep(1)

    async with Scheduler(cluster := two_full_nodes(), [profile_with(plugin(pre_filter=slow))]):
        cluster.add(PREEMPTORS["a pod"])
        await anyio.sleep(0.5)
        await cluster.delete(Node, "a")
        await anyio.sleep(10)
        assert cluster.terminating() == ["on-b"]


async def test_a_node_that_shrinks_a_little_costs_no_second_victim(autojump_clock):
    async with Scheduler(cluster := two_full_nodes()) as scheduler:
        cluster.add([pod("high", cpu=2, priority=10)])
        await anyio.sleep(1)
        add_cheaper_victim(cluster)
        await cluster.patch(Node, "a", {"status": {"allocatable": {"cpu": "3"}}}, status=True)
        await scheduler.reload(scheduler.profiles)
        await anyio.sleep(20)
        assert cluster.terminating() == ["on-a"]


async def test_a_preemptor_that_is_being_deleted_holds_no_room(autojump_clock):
    async with Scheduler(cluster := two_full_nodes()):
        cluster.add([*PREEMPTORS["a pod"], pod("small", priority=-5)])
        await anyio.sleep(1)
        begin_deleting(cluster, "high")
        cluster.remove(cluster.pod("on-a"))
        await anyio.sleep(2)
        assert cluster.bound().get("small") == "a"


async def test_a_preemptor_whose_profile_is_removed_holds_no_room(autojump_clock):
    kept = Profile.default()
    async with Scheduler(cluster := two_full_nodes(), [kept, Profile.default("old")]) as scheduler:
        cluster.add([pod("high", cpu=4, priority=10, scheduler_name="old"), pod("small", priority=-5)])
        await anyio.sleep(1)
        await scheduler.reload([kept])
        cluster.remove(cluster.pod("on-a"))
        await anyio.sleep(5)
        assert cluster.bound().get("small") == "a"


async def room_comes(cluster):
    cluster.add([make_node("roomy", cpu=40)])


async def is_terminating(cluster):
    begin_deleting(cluster, "high")


ENDS_OF_NEED = {
    "room comes elsewhere": room_comes,
    "another scheduler binds it": lambda cluster: cluster.bind(cluster.pod("high"), "other"),
    "it is deleted": lambda cluster: EmbeddedCluster.delete(cluster, Pod, "default/high"),
    "it is being deleted": is_terminating,
    **{f"the node is {how}": lose for how, lose in NODE_LOSSES.items()},
}


@pytest.mark.parametrize("end_need", ENDS_OF_NEED.values(), ids=ENDS_OF_NEED)
@pytest.mark.parametrize(("slow_call", "evicted"), [("delete", 3), ("set_pod_condition", 1)])
async def test_evictions_stop_once_they_are_not_needed(slow_call, evicted, end_need, autojump_clock):
    """A request that is on its way by then still lands. The first condition is the preemptor's own."""
    victims = [pod(f"low-{n}", node_name="a") for n in range(40)]
    slowly = {slow_call: lambda *_: anyio.sleep(1)}
    cluster = Stage(make_node("a", cpu=40), *victims, instant_pods=False, **slowly)
    async with Scheduler(cluster):
        cluster.add([pod("high", cpu=40, priority=10)])
        await anyio.sleep(2.5)
        await end_need(cluster)
        await anyio.sleep(100)
    assert len(set(cluster.terminating()) - {"high"}) == evicted


async def test_a_victim_that_has_been_placed_elsewhere_is_spared(autojump_clock):
    async def fail_on_a(victim, node_name):
        if node_name == "a":
            await anyio.sleep(2)
            raise Unavailable("not now")

    small = [make_node("a"), pod("old", cpu=2, node_name="a", priority=1), pod("moving", cpu=2)]
    cluster = Stage(*small, instant_pods=False, bind=fail_on_a, delete=lambda _: anyio.sleep(10))
    async with Scheduler(cluster):
        await anyio.sleep(1)
        cluster.add([make_node("b", cpu=2), pod("high", cpu=4, priority=10)])
        await anyio.sleep(60)
    assert (cluster.terminating(), cluster.bound()["moving"]) == (["old"], "b")


@every_preemptor
@pytest.mark.parametrize("is_standing_by", [True, False], ids=["a standby", "a new process"])
@pytest.mark.parametrize("status_delay_s", [0, 5])
async def test_the_next_leader_takes_up_a_preemption(
    preemptors, is_standing_by, status_delay_s, autojump_clock
):
    async def delay_status(each):
        await anyio.sleep(status_delay_s if each.name.startswith("high") else 0)

    async def lead_until_a_victim_terminates():
        async with Scheduler(cluster):
            cluster.add(preemptors)
            await evicting.wait()
        add_cheaper_victim(cluster)

    async def note_eviction(key):
        evicting.set()

    evicting = anyio.Event()
    cluster = two_full_nodes(set_pod_condition=delay_status, delete=note_eviction)
    if not is_standing_by:
        await lead_until_a_victim_terminates()
    async with Scheduler(cluster, paused=True) as standby:
        if is_standing_by:
            await lead_until_a_victim_terminates()
        await standby.resume({Pod: (await cluster.list(Pod)).resource_version})
        for _ in range(2):  # each has the preemptors tried again
            await anyio.sleep(15)
            await standby.reload(standby.profiles)
        assert cluster.terminating() == ["on-a"]
        cluster.remove(cluster.pod("on-a"))
        await anyio.sleep(1)
    assert {cluster.bound()[each.name] for each in preemptors} == {"a"}


async def test_a_standby_drops_a_nomination_that_the_leader_has_cleared(autojump_clock):
    nominee = pod("high", cpu=4, priority=10, metadata={"uid": "high"}, status={"nominatedNodeName": "a"})
    async with Scheduler(cluster := Stage(make_node("a"), nominee), paused=True) as standby:
        await cluster.patch(Pod, nominee.key, {"status": {"nominatedNodeName": None}}, status=True)
        await anyio.sleep(1)
        async with standby.inspection.query() as engines:
            assert not engines.first.store.nominations


async def test_an_eviction_that_got_no_answer_is_repeated_for_the_same_victim(autojump_clock):
    async with Scheduler(cluster := two_full_nodes(delete=failing(OutcomeUnknown("timeout")))):
        cluster.add(PREEMPTORS["a pod"])
        await anyio.sleep(0.5)
        add_cheaper_victim(cluster)
        await anyio.sleep(20)
        assert cluster.terminating() == ["on-a"]


async def test_a_victim_that_returns_to_the_node_is_not_awaited(autojump_clock):
    """Nothing shuns ``back`` until ``high`` is placed, so the nomination does not keep it out."""
    holds = [30]

    async def hold_once(each, *arguments):
        return Status.wait(holds.pop()) if each.name == "back" and holds else None

    term = {"topologyKey": ZONE_LABEL, "labelSelector": {"matchLabels": {"app": "low"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    low = [pod("old", labels={"app": "low"}, node_name="a"), pod("back", labels={"app": "low"})]
    cluster = Stage(make_node("a", zone="z"), *low, instant_pods=False)
    async with Scheduler(cluster, [profile_with(plugin(permit=hold_once))]):
        await anyio.sleep(1)
        cluster.add([pod("high", priority=10, affinity=apart)])
        await anyio.sleep(20)
        assert cluster.bound().get("back") == "a"
        cluster.remove(cluster.pod("old"))
        await anyio.sleep(20)
        assert cluster.terminating() == ["back"]


async def test_a_preemptor_whose_status_is_refused_still_gets_its_room(autojump_clock):
    async def refuse(each):
        if each.name == "high":
            raise Refused("a webhook says no")

    async with Scheduler(cluster := two_full_nodes(set_pod_condition=refuse)):
        cluster.add(PREEMPTORS["a pod"])
        await anyio.sleep(1)
        assert cluster.terminating() == ["on-a"]


async def test_evictions_that_hang_in_one_namespace_hold_up_no_other(autojump_clock):
    async def hang_elsewhere(key):
        await anyio.sleep(1000 if key.startswith("other/") else 0)

    def contest(name, namespace):
        fields = {"namespace": namespace, "cpu": 4, "node_selector": {HOSTNAME_LABEL: name}}
        low, high = pod(f"low-{name}", node_name=name, **fields), pod(f"high-{name}", priority=9, **fields)
        return [make_node(name), low, high]

    stuck = [obj for number in range(40) for obj in contest(f"n{number}", "other")]
    async with Scheduler(cluster := Stage(*stuck, delete=hang_elsewhere)):
        await anyio.sleep(1)
        cluster.add(contest("a", "default"))
        await anyio.sleep(1)
        assert cluster.bound().get("high-a") == "a"
