"""The state file: what is on disk when, and which files are refused."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from random import Random

import pytest
import trio

from hostler import DurableCluster, Expired, InputError, OutcomeUnknown, Refused, Unavailable
from hostler.cluster.embedded.state_file import StateFile
from hostler.controllers import run_controllers
from hostler.objects import Deployment, Node, Pod, to_document
from hostler.testing import make_node, make_pod, random_objects
from tests.planning.plans import read, workload


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.db"


def query(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def pods_on_disk(path):
    return dict(
        query(path, "SELECT key, json_extract(body, '$.spec.nodeName') FROM objects WHERE kind = 'Pod'")
    )


def limit_pages(cluster, count):
    """SQLite then fails as it does on a full disk."""
    cluster._persistence._file._database.execute(f"PRAGMA max_page_count = {count}")


@pytest.mark.parametrize("seed", range(5))
def test_all_objects_come_back_in_their_order(path, seed):
    with DurableCluster(path, random_objects(Random(seed), 10, 40)) as cluster:
        before = cluster.objects()
        assert cluster.is_new
    with DurableCluster(path, [make_node("ignored")]) as cluster:
        assert (cluster.objects(), cluster.is_new) == (before, False)


async def test_identities_are_not_used_twice_and_old_watches_expire(path):
    seen = []
    for _ in range(3):
        with DurableCluster(path) as cluster:
            seen.append(pod := await cluster.create(make_pod("", metadata={"generateName": "job-"})))
            await cluster.delete(Pod, pod.key)
    for field in "name", "uid", "resource_version":
        assert len({getattr(pod.metadata, field) for pod in seen}) == 3
    with DurableCluster(path) as cluster, pytest.raises(Expired):
        await cluster.watch(Pod, seen[0].metadata.resource_version, None)


async def test_a_pod_keeps_the_fields_that_scheduling_does_not_read(path):
    document = to_document(make_pod())
    document["spec"]["containers"][0] |= {
        "command": ["echo", "naïve '\"\0"],
        "env": [{"name": "A", "value": "b"}],
    }
    with DurableCluster(path) as cluster:
        await cluster.bind(await cluster.create(document), "a")
    with DurableCluster(path) as cluster:
        spec = (await cluster.get_document(Pod, "default/pod"))["spec"]
        assert (spec["containers"], spec["nodeName"]) == (document["spec"]["containers"], "a")
        await cluster.delete(Pod, "default/pod")
        await cluster.create(make_pod())
        assert "command" not in (await cluster.get_document(Pod, "default/pod"))["spec"]["containers"][0]


async def test_a_write_is_on_disk_before_it_is_acknowledged_read_or_watched(path, nursery):
    with DurableCluster(path, [make_pod(name) for name in "abc"]) as cluster:
        heard = trio.Event()

        async def deliver(events):
            assert all(pods_on_disk(path)[each.object.key] for each in events)
            heard.set()

        a, b, c = cluster.objects(Pod)
        await cluster.bind(a, "node")
        assert pods_on_disk(path)[a.key] == "node"
        await cluster.in_memory.bind(b, "node")
        assert pods_on_disk(path)[b.key] is None
        assert (await cluster.get(Pod, b.key)).spec.node_name == pods_on_disk(path)[b.key] == "node"
        nursery.start_soon(cluster.watch, Pod, (await cluster.list(Pod)).resource_version, deliver)
        await cluster.in_memory.bind(c, "node")
        await heard.wait()
        nursery.cancel_scope.cancel()


async def test_writers_share_commits_that_run_off_the_event_loop(path, monkeypatch):
    commits, commit = [], StateFile.commit

    def counted(file, rows):
        commits.append(trio.lowlevel.in_trio_run())
        commit(file, rows)

    monkeypatch.setattr(StateFile, "commit", counted)
    with DurableCluster(path) as cluster:
        async with trio.open_nursery() as nursery:
            for number in range(200):
                nursery.start_soon(cluster.create, make_pod(f"pod-{number}"))
        assert (len(pods_on_disk(path)), commits) == (200, [False])


async def test_a_cancelled_writer_does_not_strand_those_that_share_its_commit(path):
    with DurableCluster(path) as cluster:
        async with trio.open_nursery() as others:
            others.start_soon(cluster.create, make_pod("patient"))
            with trio.CancelScope() as scope:
                scope.cancel()
                await cluster.create(make_pod("hasty"))
        assert "default/patient" in pods_on_disk(path)


async def test_a_full_disk_refuses_writes_and_loses_none(path):
    with DurableCluster(path, [make_pod("first")]) as cluster:
        limit_pages(cluster, 1)
        with pytest.raises(OutcomeUnknown, match=r"cannot write the state file .*state\.db: .*disk is full"):
            await cluster.create(make_pod("large", annotations={"notes": "x" * 50_000}))
        for call in lambda: cluster.create(make_pod("refused")), lambda: cluster.list(Pod):
            with pytest.raises(Unavailable, match="disk is full") as refusal:
                await call()
            assert type(refusal.value) is Unavailable
        assert list(pods_on_disk(path)) == ["default/first"]
        limit_pages(cluster, 10_000)
        await cluster.create(make_pod("last"))
        assert not cluster.problem
    assert list(pods_on_disk(path)) == ["default/first", "default/large", "default/last"]


async def test_what_could_not_be_read_back_is_refused(path):
    pod = make_pod()
    pod.metadata.labels["count"] = 3
    with DurableCluster(path) as cluster:
        with pytest.raises(Refused, match=r"Pod default/pod cannot be stored.*labels"):
            await cluster.create(pod)
        assert cluster.objects() == []


async def test_a_closed_cluster_takes_no_write(path):
    with DurableCluster(path) as cluster:
        pass
    with pytest.raises(Unavailable, match="is closed"):
        await cluster.create(make_pod())
    assert cluster.objects() == []


async def test_a_crash_after_an_owner_is_deleted_leaves_no_orphans(path, autojump_clock):
    async def run_for_a_while(cluster):
        with trio.move_on_after(1):
            await run_controllers(cluster)

    with DurableCluster(path, read(workload("Deployment", "web", 3))) as cluster:
        await run_for_a_while(cluster)
        await cluster.delete(Deployment, "default/web")
        assert len(cluster.objects(Pod)) == 3
    with DurableCluster(path) as cluster:
        await run_for_a_while(cluster)
        assert cluster.objects() == []


def test_only_the_owner_may_read_it(path):
    path.touch(0o666)
    path.chmod(0o666)
    for _ in range(2):
        with DurableCluster(path, [make_pod()]):
            assert {each.name: each.stat().st_mode & 0o777 for each in path.parent.iterdir()} == {
                f"state.db{suffix}": 0o600 for suffix in ("", "-wal", "-shm", "-lock", "-version")
            } | {each.name: 0o600 for each in path.parent.glob("*-lock-journal")}


def test_a_second_process_is_refused_but_a_backup_can_be_made(path, tmp_path):
    (link := tmp_path / "link.db").symlink_to(path)
    with DurableCluster(path, [make_node()]) as cluster:
        command = [sys.executable, "-m", "hostler", "serve", f"--state={link}", "--listen=127.0.0.1:0"]
        second = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert (second.returncode, "link.db is in use by another process" in second.stderr) == (2, True)
        cluster.add([make_pod()])
        query(path, f"VACUUM INTO '{tmp_path}/backup.db'")
        with DurableCluster(tmp_path / "backup.db") as backup:
            assert backup.objects() == cluster.objects()


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


REFUSED = {
    "newer": (lambda path: query(path, "PRAGMA user_version = 2"), "has format 2.*use a newer Hostler"),
    "foreign": (lambda path: query(path, "PRAGMA application_id = 7"), "another program's database"),
    "text": (lambda path: path.write_text("kind: Pod\n" * 99), "is not a state file"),
    "cut short": (lambda path: os.truncate(path, path.stat().st_size // 2), "is damaged"),
    "a page of zeros": (lambda path: overwrite(path, 3 * 4096, bytes(4096)), "is damaged"),
    "one letter": (
        lambda path: path.write_bytes(path.read_bytes().replace(b'"cpu"', b'"gpu"')),
        "checksum of Node",
    ),
    "no table": (lambda path: query(path, "DROP TABLE objects"), "is damaged"),
    "no counters": (
        lambda path: query(path, "DELETE FROM objects WHERE key = ''"),
        "counters are missing|at version 0",
    ),
    "bad counters": (lambda path: query(path, "UPDATE objects SET body = 'x' WHERE key = ''"), "is damaged"),
}


@pytest.mark.parametrize(("spoil", "words"), REFUSED.values(), ids=REFUSED)
@pytest.mark.parametrize("is_noted", [False, True])
def test_a_file_that_cannot_be_trusted_is_refused_and_left_as_it_is(path, spoil, words, is_noted):
    DurableCluster(path, [make_node(f"node-{number}") for number in range(200)]).close()
    spoil(path)
    if not is_noted:
        os.remove(f"{path}-version")
    before = path.read_bytes()
    with pytest.raises(InputError, match=words) as refusal:
        DurableCluster(path)
    assert (str(path) in str(refusal.value), path.read_bytes()) == (True, before)


def crashed(path):
    """A copy of the files as ``kill -9`` would leave them, with 20 pods that are only in the log."""
    with DurableCluster(path.with_name("live.db")) as cluster:
        for number in range(20):
            cluster.add([make_pod(f"pod-{number}")])
        for suffix in "", "-wal", "-shm", "-version":
            shutil.copy(path.with_name(f"live.db{suffix}"), f"{path}{suffix}")
    return path.with_name("state.db-wal")


def flip(path, offset):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 1]))


LOSSES = {
    "a bit in the log": lambda log: flip(log, log.stat().st_size // 2),
    "a bit in the last commit": lambda log: flip(log, log.stat().st_size - 1),
    "a bit in the log's header": lambda log: flip(log, 20),
    "an empty log": lambda log: os.truncate(log, 0),
    "no log": os.remove,
}


@pytest.mark.parametrize("spoil", LOSSES.values(), ids=LOSSES)
def test_a_file_that_has_lost_writes_is_refused_until_the_loss_is_accepted(path, spoil):
    spoil(log := crashed(path))
    before = {each: each.read_bytes() for each in (path, log) if each.exists()}
    for _ in range(2):
        with pytest.raises(InputError, match=f"lost acknowledged writes.* 20 was .*delete {path}-version"):
            DurableCluster(path)
    assert {each: each.read_bytes() for each in before} == before
    os.remove(f"{path}-version")
    with DurableCluster(path) as cluster:
        assert len(cluster.objects(Pod)) < 20


@pytest.mark.parametrize("spoil", [os.remove, lambda path: os.truncate(path, 0)], ids=["missing", "empty"])
def test_a_log_without_its_file_is_refused_and_left_as_it_is(path, spoil):
    log = crashed(path)
    spoil(path)
    os.remove(f"{path}-version")
    before = {each: each.read_bytes() for each in path.parent.iterdir()}
    with pytest.raises(InputError, match=f"is empty or missing, but {log} is not"):
        DurableCluster(path)
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == before


@pytest.mark.parametrize("note", [b"%020d" % 20, b"%020d" % 3, b"", bytes(20)])
def test_a_note_that_lags_or_is_unreadable_after_a_power_cut_does_no_harm(path, note):
    crashed(path)
    path.with_name("state.db-version").write_bytes(note)
    with DurableCluster(path) as cluster:
        assert len(cluster.objects(Pod)) == 20


@pytest.mark.parametrize("objects", [[], [make_node()]], ids=["new", "filled"])
async def test_of_two_that_have_the_file_open_only_the_first_to_write_goes_on(path, objects):
    with DurableCluster(path, objects) as first:
        os.remove(f"{path}-lock")
        second = DurableCluster(path)
        await first.create(make_pod("one"))
        for name in "two", "three":
            with pytest.raises(Unavailable, match="another process has written to it") as refusal:
                await second.create(make_pod(name))
            assert type(refusal.value) is Unavailable
        with pytest.raises(Unavailable):
            second.close()
        await first.create(make_pod("four"))
    with DurableCluster(path) as cluster:
        assert [pod.name for pod in cluster.objects(Pod)] == ["one", "four"]


@pytest.mark.parametrize("name", ["absent/state.db", "."])
def test_a_path_that_cannot_be_a_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"cannot open the state file {tmp_path}"):
        DurableCluster(tmp_path / name)


def test_a_copy_made_at_any_moment_of_a_write_opens(path, tmp_path):
    """As after a power cut, the log ends in the middle of a commit."""
    with DurableCluster(path, [make_node("a")]) as cluster:
        first_size = os.path.getsize(f"{path}-wal")
        cluster.add([make_node("b"), make_node("c")])
        log = path.with_name("state.db-wal").read_bytes()
        for size in range(first_size, len(log), 1000):
            copy = shutil.copy(path, tmp_path / f"{size}.db")
            copy.with_name(f"{size}.db-wal").write_bytes(log[:size])
            with DurableCluster(copy) as reopened:
                assert [node.name for node in reopened.objects(Node)] == ["a"]
