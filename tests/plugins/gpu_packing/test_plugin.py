from itertools import cycle

import pytest

from hostler import ClusterSnapshot, PodInfo, Scheduler, load_config
from hostler.cluster.embedded import EmbeddedCluster
from hostler.load.replay import replay
from hostler.load.trace_objects import cluster_objects, gpu_indexes, pod_objects
from hostler.load.traces import Trace, TraceNode, TracePod
from hostler.objects import ResourceClaim
from hostler.testing import make_node, make_pod, schedule
from hostler_plugins.gpu_packing.gpus import GpuUse
from hostler_plugins.gpu_packing.mix import Mix
from hostler_plugins.gpu_packing.requests import GpuArgs

GPU = "nvidia.com/gpu"


def profile(name="gpu-packing"):
    return load_config(name).profiles[0]


def plain_node(name, gpus, cpu=64):
    return make_node(name, cpu=cpu, allocatable={GPU: gpus})


def plain_pod(name, gpus, cpu=1, **spec):
    return make_pod(name, cpu=cpu, requests={GPU: gpus}, **spec)


def shared_gpus(config, **gpus):
    nodes = [TraceNode(name, 64_000, 1024, count) for name, count in gpus.items()]
    return ClusterSnapshot(cluster_objects(Trace(nodes, [TracePod("any", 0, 0)] * 9)), [profile(config)])


def share(snapshot, name, milli, node):
    claim, pod = pod_objects(TracePod(name, 0, 0, 1, milli))
    snapshot.schedule_pod(PodInfo(pod, [claim]), node)
    return gpu_indexes(snapshot.get(ResourceClaim, claim.key))


def free(snapshot):
    room = snapshot.index(GpuUse).node_gpus(GpuArgs()).room(snapshot.nodes)
    return {node.name: int(amount) for node, amount in zip(snapshot.nodes, room.gpu_milli(), strict=True)}


@pytest.mark.parametrize("config", ["gpu-packing", "gpu-best-fit"])
def test_plain_counts_leave_whole_nodes_for_large_pods(config):
    nodes = [plain_node(f"n{number}", 4) for number in range(4)]
    pods = [*(plain_pod(f"small-{n}", 1, cpu=4) for n in range(8)), plain_pod("x", 4), plain_pod("y", 4)]
    assert all(decision.node_name for decision in schedule(nodes + pods, profile(config)).values())
    assert not schedule(nodes + pods)["default/y"].node_name


@pytest.mark.parametrize(("hunger", "expected"), [(1, "lean"), (8, "rich")])
def test_it_starts_from_the_pods_that_are_running(hunger, expected):
    nodes = [plain_node("lean", 2, cpu=16), plain_node("rich", 4), plain_node("full", 1, cpu=8)]
    pods = [plain_pod("old", 1, cpu=hunger, node_name="full"), make_pod("web", cpu=12)]
    assert schedule(nodes + pods, profile())["default/web"].node_name == expected


def test_it_learns_which_models_pods_may_use():
    nodes = [
        make_node(f"{model}{n}", allocatable={GPU: 1}, labels={"nvidia.com/gpu.product": model})
        for model in "ab"
        for n in range(6)
    ]
    choosy = [plain_pod(f"choosy-{n}", 1, node_selector={"nvidia.com/gpu.product": "a"}) for n in range(6)]
    pods = [*choosy[:2], *(plain_pod(f"any-{n}", 1) for n in range(6)), *choosy[2:]]
    assert all(decision.node_name for decision in schedule(nodes + pods, profile()).values())


def test_a_cluster_with_no_gpus_is_packed_by_cpu():
    objects = [make_node("big", cpu=8), make_node("small", cpu=2), make_pod(cpu=1)]
    assert schedule(objects, profile())["default/pod"].node_name == "small"


def test_best_fit_takes_the_fullest_gpu_that_fits():
    snapshot = shared_gpus("gpu-best-fit", a=3)
    taken = [share(snapshot, f"p{n}", milli, "a") for n, milli in enumerate((500, 700, 200, 400))]
    assert taken == [[0], [1], [1], [0]]


def test_free_room_follows_claims_nodes_and_forks():
    snapshot = shared_gpus("gpu-packing", a=2, b=2)
    snapshot.put(plain_node("plain", 4))
    share(snapshot, "stays", 600, "b")
    before = free(snapshot)
    assert before == {"a": 2000, "b": 1400, "plain": 4000}
    with snapshot.forked():
        share(snapshot, "second", 700, "b")
        snapshot.schedule_pod(plain_pod("counted", 3), "plain")
        assert free(snapshot) == {"a": 2000, "b": 700, "plain": 1000}
        snapshot.remove_node_info("a")
        snapshot.unschedule_pod("default", "stays", "b")
        assert free(snapshot) == {"b": 1300, "plain": 1000}
    assert free(snapshot) == before


async def test_only_placements_are_learnt(monkeypatch, autojump_clock):
    learnt = []
    monkeypatch.setattr(Mix, "learn", lambda mix, ask, models: learnt.append(ask.count))
    nodes = [plain_node("a", 4), plain_node("b", 4)]
    snapshot = ClusterSnapshot(nodes, [profile()])
    for name in "pq":
        snapshot.schedule_pod_on_any_node_matching(plain_pod(name, 1))
    assert learnt == []
    cluster = EmbeddedCluster([*nodes, plain_pod("fits", 2), plain_pod("too-big", 5)])
    async with Scheduler(cluster, [profile()], every_pod=True, rounds=True) as scheduler:
        await scheduler.settle()
    assert learnt == [2]


NARROW_MIXES = {
    "quarters, before it has learnt": ([(250, 0)], 4, 1, 1),
    "quarters": ([(250, 0)], 72, 18, 3),
    "shares that leave a gap": ([(375, 0)], 64, 32, 4),
    "whole GPUs with unlike CPU": ([(1000, 4000), (1000, 16_000)], 64, 64, 8),
}


@pytest.mark.parametrize("case", NARROW_MIXES)
async def test_a_mix_with_no_large_request_keeps_gpus_and_nodes_whole(case):
    sizes, count, gpus_used, nodes_used = NARROW_MIXES[case]
    pods = [TracePod(f"p{n:02}", cpu, 0, 1, milli) for n, (milli, cpu) in zip(range(count), cycle(sizes))]
    nodes = [TraceNode(f"n{n}", 96_000, 1024, 8) for n in range(12)]
    placed = (await replay(Trace(nodes, pods), profile())).placed
    assert len({(stay.node, *stay.gpus) for stay in placed}) == gpus_used
    assert len({stay.node for stay in placed}) == nodes_used
