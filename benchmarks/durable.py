"""What a state file costs.

``python -m benchmarks.durable`` rewrites its table in docs/performance.md. The file goes in ``TMPDIR``, which
should be on a disk.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median

import cyclopts
import httpx
import trio
from structlog.testing import capture_logs

from benchmarks import figures
from benchmarks.figures import Row
from benchmarks.scale import stream_of, with_residents
from hostler import DurableCluster, EmbeddedCluster, PodBound, Service
from hostler.cli.inputs import calm_collector
from hostler.objects import Pod
from tests.cluster.control_plane import Program, free_port, wait_until

STORED_PODS, BATCH, WRITERS = 150_000, 1000, 200

Submit = Callable[[EmbeddedCluster, Sequence[Pod]], Awaitable[None]]


async def in_batches(cluster: EmbeddedCluster, pods: Sequence[Pod]) -> None:
    for start in range(0, len(pods), BATCH):
        cluster.add(pods[start : start + BATCH])
        await trio.lowlevel.checkpoint()


async def one_by_one(cluster: EmbeddedCluster, pods: Sequence[Pod]) -> None:
    async def write(own: Sequence[Pod]) -> None:
        for pod in own:
            await cluster.create(pod)
            await trio.lowlevel.checkpoint()

    async with trio.open_nursery() as writers:
        for writer in range(WRITERS):
            writers.start_soon(write, pods[writer::WRITERS])


async def pods_per_s(cluster: EmbeddedCluster, pods: Sequence[Pod], submit: Submit) -> float:
    """From the first submission until the last binding is heard."""
    async with Service(cluster, listener=None) as service, trio.open_nursery() as nursery:
        events, started = service.events(), time.perf_counter()
        nursery.start_soon(submit, cluster, pods)
        for _ in pods:
            if not isinstance(event := await anext(events), PodBound):
                sys.exit(f"{event.pod.key} was not bound")
        return len(pods) / (time.perf_counter() - started)


def rates(rounds: int) -> Iterator[Row]:
    stream = stream_of("basic")
    objects, pods = [*stream.nodes, *stream.setup], list(stream.pods())
    for submit, how in (
        (in_batches, f"added {BATCH:,} at a time"),
        (one_by_one, f"created by {WRITERS} tasks"),
    ):
        in_memory, on_disk = [], []
        for _ in range(rounds):
            in_memory.append(trio.run(pods_per_s, EmbeddedCluster(objects), pods, submit))
            with tempfile.TemporaryDirectory() as folder, DurableCluster(Path(folder, "db"), objects) as kept:
                on_disk.append(trio.run(pods_per_s, kept, pods, submit))
        share = median(on_disk) / median(in_memory)
        yield (
            f"`basic`, {how}",
            f"{median(on_disk):,.0f} pods/s, {share:.0%} of the rate without a file",
        )


def opening(rounds: int) -> Iterator[Row]:
    stream = with_residents(stream_of("basic"), STORED_PODS)
    with tempfile.TemporaryDirectory() as folder:
        DurableCluster(path := Path(folder, "db"), [*stream.nodes, *stream.setup]).close()
        what = f"{STORED_PODS:,} pods in a file of {path.stat().st_size / 2**20:.0f} MiB"
        yield f"opening {what}", f"{median(open_s(path) for _ in range(rounds)):.1f} s"
        yield (
            "starting `serve --state` on that file, until ready",
            f"{median(ready_s(path) for _ in range(rounds)):.1f} s",
        )


def open_s(path: Path) -> float:
    """In a new process, with its start and the imports."""
    program = "import hostler, os, sys; hostler.DurableCluster(sys.argv[1]); os._exit(0)"
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", program, path], check=True)
    return time.perf_counter() - started


def ready_s(path: Path) -> float:
    def is_ready() -> bool | None:
        with suppress(httpx.TransportError):
            return http.get("/readyz").is_success

    address, started = f"127.0.0.1:{free_port()}", time.perf_counter()
    command = [sys.executable, "-m", "hostler", "serve", "--state", path, "--listen", address]
    server = Program(command, path.with_name("log"))
    try:
        with httpx.Client(base_url=f"http://{address}", trust_env=False) as http:
            wait_until(is_ready, 120)
        return time.perf_counter() - started
    finally:
        server.stop()


def main(*, rounds: int = 3) -> None:
    calm_collector(short_pauses=True)  # as `serve` does
    with capture_logs():
        figures.publish("durable", figures.table_of(row for part in (rates, opening) for row in part(rounds)))


if __name__ == "__main__":
    cyclopts.run(main)
