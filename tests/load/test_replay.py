import math
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

import pytest

from hostler import InputError, Profile, Settings, load_config
from hostler.load.replay import replay
from hostler.load.replay_summary import summarize
from hostler.load.traces import Trace, TraceNode, TracePod, inflate, read_trace
from hostler.testing.virtual_time import run_virtually

OPENB = Path(__file__).parents[3] / "shared/data/openb"
ONE_GPU = [TraceNode("a", 4000, 1024, 1, "T4")]


def run(trace, config="gpu-packing", *, task_order=0, **settings):
    main = partial(replay, trace, load_config(config).profiles[0], Settings(**settings))
    return run_virtually(main, seed=task_order)


def random_trace(timed):
    chance = Random(1)
    nodes = [TraceNode(f"n{n}", 24_000, 4096, n % 3 * 2, "AB"[n % 2]) for n in range(6)]
    shapes = [(0, 0), (1, 250), (1, 470), (1, 810), (1, 1000), (2, 1000), (2, 300)]
    pods = [
        TracePod(
            f"p{n}",
            chance.choice([500, 6000]),
            chance.choice([64, 1024]),
            *chance.choice(shapes),
            chance.choice([(), (), ("A",)]),
            chance.randrange(50),
            chance.choice([0, 5, 40]),
        )
        for n in range(60)
    ]
    return Trace(nodes, pods, timed)


def check(trace, result):
    """Add up the trace's own numbers at the start of each stay: nothing may be over its capacity."""
    pods, nodes = {f"default/{p.name}": p for p in trace.pods}, {node.name: node for node in trace.nodes}
    assert sorted(each.pod for each in result.placed + result.pending) == sorted(pods)
    for stay in result.placed:
        pod, node, used = pods[stay.pod], nodes[stay.node], Counter()
        assert len(set(stay.gpus)) == pod.gpu_count
        assert all(0 <= gpu < node.gpu_count for gpu in stay.gpus)
        assert not pod.gpu_count or not pod.models or node.model in pod.models
        for other in result.placed:
            end_s = math.inf if other.end_s is None else other.end_s
            if other.node == stay.node and other.start_s <= stay.start_s < end_s:
                its = pods[other.pod]
                used.update(
                    dict.fromkeys(other.gpus, its.gpu_milli), cpu=its.cpu_milli, memory=its.memory_mib
                )
        assert used.pop("cpu", 0) <= node.cpu_milli
        assert used.pop("memory", 0) <= node.memory_mib
        assert max(used.values(), default=0) <= 1000


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("config", ["gpu-packing", "gpu-best-fit", "default"])
def test_nothing_is_over_its_capacity(config, timed):
    trace = random_trace(timed)
    result = run(trace, config)
    check(trace, result)
    assert bool(result.pending) != timed
    assert any(stay.waited_s for stay in result.placed) == timed


@pytest.mark.parametrize("timed", [False, True])
def test_the_result_depends_on_the_input_alone(timed):
    trace = random_trace(timed)
    assert run(trace).placed == run(trace, task_order=1, cache=False, batch_size=3).placed


def test_without_departures_each_pod_gets_one_try_in_file_order():
    sizes = {"z": 600, "y": 600, "x": 300, "w": 200}
    trace, tries = Trace(ONE_GPU, [TracePod(name, 1, 1, 1, milli) for name, milli in sizes.items()]), []
    result = run_virtually(partial(replay, trace, Profile.default(), on_progress=tries.append))
    assert [(stay.pod, stay.gpus) for stay in result.placed] == [("default/z", [0]), ("default/x", [0])]
    assert [each.pod for each in result.pending] == ["default/y", "default/w"]
    assert "cannot allocate all claims" in result.pending[0].message
    assert sum(tries) == 4
    assert summarize(trace, result).gpu_allocation == 0.9


def test_a_pod_waits_for_room_and_then_runs_its_full_time():
    pods = [
        TracePod("first", 1, 1, 1, 1000, arrival_s=100, duration_s=50),
        TracePod("second", 1, 1, 1, 500, arrival_s=110, duration_s=30),
        TracePod("never", 1, 1, 1, 500, ("A100",), arrival_s=200, duration_s=1),
    ]
    trace = Trace(ONE_GPU, pods, timed=True)
    result = run(trace)
    assert [(s.waited_s, s.start_s, s.end_s) for s in result.placed] == [(0, 100, 150), (40, 150, 180)]
    summary = summarize(trace, result)
    assert (summary.gpu_allocation, summary.peak_gpu_allocation) == pytest.approx((0.65, 1))
    assert [period.gpu_allocation for period in summary.use] == pytest.approx([1] * 10 + [0.5] * 6 + [0] * 4)
    assert (summary.wait_s.mean, summary.wait_s.max, summary.pending_count) == (20, 40, 1)


def test_room_freed_while_nobody_waits_is_there_for_the_next_pod():
    pods = [TracePod(f"p{n}", 4000, 1, 1, 1000, arrival_s=10 * n, duration_s=5) for n in range(3)]
    assert [stay.start_s for stay in run(Trace(ONE_GPU, pods, timed=True)).placed] == [0, 10, 20]


def test_a_profile_that_would_ignore_gpus_is_refused():
    profile = load_config("gpu-packing").profiles[0].without("DynamicResources")
    with pytest.raises(InputError, match="without DynamicResources"):
        run_virtually(partial(replay, random_trace(False), profile))


@pytest.mark.skipif(not OPENB.is_dir(), reason="the openb traces are absent")
def test_packing_beats_best_fit_on_a_part_of_a_real_trace():
    whole = read_trace(OPENB / "openb_node_list_gpu_node.csv", OPENB / "openb_pod_list_gpuspec33.csv")
    trace = inflate(Trace(whole.nodes[::24], whole.pods), 1.3, seed=0)
    packed, best_fit = run(trace), run(trace, "gpu-best-fit")
    check(trace, packed)
    assert summarize(trace, packed).gpu_allocation > summarize(trace, best_fit).gpu_allocation + 0.01
