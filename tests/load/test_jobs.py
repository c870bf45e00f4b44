from functools import partial

import pytest
import trio
from trio.testing import MockClock

from hostler import InputError, Plugin, Profile, Status
from hostler.load.jobs.objects import JobObjects
from hostler.load.jobs.replay import Run, replay_jobs
from hostler.load.jobs.summary import summarize_jobs
from hostler.load.jobs.traces import (
    Job,
    JobTrace,
    has_jobs,
    read_job_trace,
    with_limits_scaled,
    without_limits,
)
from hostler.load.traces import TraceNode
from hostler.objects.times import seconds_of

HEADER = "job_id,submission_time,duration,num_gpu,team,time_limit,priority"


def trace(*jobs, gpus=(8, 8)):
    return JobTrace([TraceNode(f"n{n}", 8000, 1024, count) for n, count in enumerate(gpus)], jobs)


def replayed(trace, profile=None):
    main = partial(replay_jobs, trace, profile or Profile.default())
    return trio.run(main, clock=MockClock(autojump_threshold=0))


def times(trace):
    return [(each.start_s, each.end_s) for each in replayed(trace)]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "nodes.csv").write_text("sn,cpu_milli,memory_mib,gpu\na,8000,1024,8\n")
        (tmp_path / "jobs.csv").write_bytes(text.encode(encoding))
        assert has_jobs(tmp_path / "jobs.csv")
        return read_job_trace(tmp_path / "nodes.csv", tmp_path / "jobs.csv").jobs

    return read


def test_a_gang_waits_for_whole_nodes():
    jobs = trace(Job("small", 0, 100, 1), Job("wide", 10, 50, 12, "b"), Job("late", 120, 0, 1))
    records = replayed(jobs)
    assert [(each.start_s, each.end_s) for each in records] == [(0, 100), (100, 150), (150, 150)]
    assert (records[1].nodes, records[1].gpus) == (["n0", "n1"], 16)
    summary = summarize_jobs(jobs, records)
    assert (summary.wait_s.mean, summary.multi_node.wait_s.mean) == (40, 90)
    assert [(each.name, each.wait_s.mean) for each in summary.by_team] == [("b", 90), ("default", 15)]
    assert summary.gpu_allocation == pytest.approx((100 + 20 * 16) / (120 * 16))


def test_a_job_ends_at_its_limit():
    jobs = trace(Job("slow", 0, 100, 8, limit_s=10))
    assert replayed(jobs)[0].timed_out
    assert [times(each) for each in (jobs, with_limits_scaled(jobs, 1.1), without_limits(jobs))] == [
        [(0, 10)],
        [(0, 11)],
        [(0, 100)],
    ]


def test_a_preempted_gang_starts_over():
    jobs = trace(Job("low", 0, 100, 16, priority=-1), Job("high", 30, 20, 1))
    low, high = records = replayed(jobs)
    assert (low.preempted, low.start_s, low.end_s, high.start_s) == ([Run(0, 30, ["n0", "n1"])], 50, 150, 30)
    assert summarize_jobs(jobs, records).lost_gpu_s == 30 * 16


def test_a_job_that_never_starts_says_why():
    class Closed(Plugin):
        def filter(self, pod, node):
            return Status.unschedulable("closed")

    huge, refused = replayed(
        trace(Job("huge", 0, 1, 10**9), Job("any", 0, 1, 1)), Profile.default().with_plugin(Closed)
    )
    assert (huge.start_s, refused.start_s) == (None, None)
    assert "1,000,000,000 GPUs" in huge.message
    assert "2 closed" in refused.message


def test_pods_carry_the_times_of_a_trace_that_starts_far_from_zero():
    seen = []

    class Watcher(Plugin):
        def reserve(self, pod, node_name):
            seen.append((seconds_of(pod.pod.metadata.creation_timestamp), self.handle.now_s))

    base_s = 1.7e9
    jobs = trace(Job("a", base_s + 0.25, 100.5, 8), Job("b", base_s + 20, 1, 8), gpus=[8])
    assert replayed(jobs, Profile.default().with_plugin(Watcher))[1].start_s == base_s + 100.75
    assert [(made - seen[0][0], now - seen[0][0]) for made, now in seen] == [(0, 0.25), (20, 100.75)]


def test_teams_get_valid_namespaces_of_their_own():
    teams = ["Team A", "team-a", "team_a", "研究", "开发", "x" * 70, "x" * 71]
    objects = JobObjects(trace(*(Job("j", 0, 1, 1, team) for team in teams)))
    namespaces = [objects.pods(index)[0].metadata.namespace for index in range(len(teams))]
    assert namespaces[1] == "team-a"
    assert len(set(namespaces)) == len(teams)
    assert all(name.isascii() and 0 < len(name) <= 63 for name in namespaces)


@pytest.mark.parametrize(("gpus", "shape"), [(16, (1, 16)), (17, (3, 8)), (32, (4, 8)), (33, None)])
def test_a_gang_takes_the_largest_nodes_of_which_there_are_enough(gpus, shape):
    assert JobObjects(trace(gpus=(16, 8, 8, 8, 0))).shape(gpus) == shape


def test_a_spreadsheets_file(read):
    text = "Jobs\r\nJob ID;Submission Time;Duration;Num GPU;Priority\r\nj;0,5;12 000;2,0;-3\r\n;;;;\r\n"
    assert read(text, "utf-16") == [Job("j", 0.5, 12_000, 2, priority=-3)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (f"{HEADER}\nj,0,1,0.5", "jobs.csv:2: column num_gpu"),
        (f"{HEADER}\nj,0,-1,1", "column duration"),
        (f"{HEADER}\nj,0,1,1,a,0", "leave the cell empty"),
        (f"{HEADER}\nj,0,1,1,a,,high", "column priority"),
        (f"{HEADER}\nj,0,1,1\nj,0,1,1", "on line 2 too"),
        (f"{HEADER}\nj,0,1,1\nk,90000000000,1,1", "times are in seconds"),
        ("job_id,submission_time,num_gpu\nj,0,1", "the column duration is missing"),
    ],
)
def test_bad_cells(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(rows)
