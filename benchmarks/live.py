"""Hostler and kube-scheduler on a real API server: ``python -m benchmarks.live [--nodes N] [--pods N]``.

Each run has a fresh control plane. The pods are all there, and the scheduler has listed them, before it is
given its Lease. The rate runs from the first binding to the last. The scheduler's CPU runs from getting the
Lease until its events are written too, since they may lag behind its bindings.

kube-scheduler has its rate limit lifted, and Hostler runs as deploy/ has it. The exit status is 1 if a target
is missed; the targets are meant for the default size.
"""

import argparse
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import httpx

from hostler.load import make_stream
from tests.cluster.control_plane import ControlPlane, wait_until
from tests.cluster.serving import Deployed, any_pod, lease_withheld, total

TARGETS = {"basic": (1.2, 0.6), "spread": (3.0, 0.2), "anti-affinity": (3.0, 0.2)}
"""The least ratio of pods a second, and the greatest of CPU a pod."""
MAX_SLOWDOWN = 0.25

_POLL_S = 0.2
_UNLIMITED = {"clientConnection": {"qps": 100_000, "burst": 100_000}, "leaderElection": {"leaderElect": True}}
_DRY_RUN = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: what-if}
spec:
  replicas: 50
  selector: {matchLabels: {app: what-if}}
  template:
    metadata: {labels: {app: what-if}}
    spec:
      containers: [{name: main, image: app, resources: {requests: {cpu: 250m, memory: 1Gi}}}]
"""


@dataclass(frozen=True)
class Run:
    pods_per_s: float
    with_events_per_s: float
    cpu_ms: float
    event_count: int
    dry_run_count: int


def measure(scheduler: str, shape: str, node_count: int, pod_count: int, *, dry_runs: bool = False) -> Run:
    ours = scheduler == "hostler"
    name = "hostler" if ours else "default-scheduler"
    stream = make_stream(shape, node_count=node_count, pod_count=pod_count, scheduler_name=name)
    with ControlPlane() as plane:
        for objects in stream.nodes, stream.setup, stream.pods():
            plane.create(objects)
        with lease_withheld(plane, scheduler):
            replica = Deployed(plane).start() if ours else None
            port = None if replica else plane.start_scheduler(_UNLIMITED).port

            def cpu_s() -> float:
                text = (
                    replica.get("/metrics").text if replica else plane.request("GET", "/metrics", port=port)
                )
                return float(total(text, "process_cpu_seconds_total"))

            cpu_before_s = cpu_s()
        wait_until(lambda: any_pod(plane, bound=True))
        started = time.monotonic()
        with _asking(replica.url) if replica and dry_runs else nullcontext([]) as answers:
            _poll(lambda: not any_pod(plane, bound=False))
            bound_s = time.monotonic() - started
        event_count, written_at = _events(plane, pod_count)
        cpu_ms = 1000 * (cpu_s() - cpu_before_s) / pod_count
    if set(answers) - {200}:
        raise RuntimeError(f"dry runs were answered with the statuses {set(answers)}")
    return Run(pod_count / bound_s, pod_count / (written_at - started), cpu_ms, event_count, len(answers))


def _poll(done: Callable[[], bool]) -> None:
    """Seldom, because each look costs the API server a walk over all pods."""
    deadline = time.monotonic() + 600
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError("some pods were never bound")
        time.sleep(_POLL_S)


def _events(plane: ControlPlane, expected: int) -> tuple[int, float]:
    """How many there are once all are written or no more come, and when the last was seen."""
    count, changed_at = -1, 0.0
    while count < expected and (count < 0 or time.monotonic() - changed_at < 1):
        page = plane.request("GET", "/api/v1/namespaces/default/events?limit=1")
        if (now := len(page["items"]) + page["metadata"].get("remainingItemCount", 0)) != count:
            count, changed_at = now, time.monotonic()
        time.sleep(_POLL_S)
    return count, changed_at


@contextmanager
def _asking(url: str) -> Iterator[list[int]]:
    """A client that asks for dry runs without pause. Yields the statuses of its answers."""
    answers: list[int] = []
    enough = threading.Event()

    def ask() -> None:
        while not enough.is_set():
            answers.append(client.post("/api/dry-run", content=_DRY_RUN).status_code)

    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        thread = threading.Thread(target=ask)
        thread.start()
        try:
            yield answers
        finally:
            enough.set()
            thread.join()


def _row(shape: str, who: str, run: Run) -> None:
    figures = f"{run.pods_per_s:.0f} | {run.with_events_per_s:.0f} | {run.cpu_ms:.2f} | {run.event_count}"
    print(f"| {shape} | {who} | {figures} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=4000)
    parser.add_argument("--shapes", nargs="+", choices=TARGETS, default=[*TARGETS])
    parser.add_argument("--no-dry-runs", action="store_true", help="skip the second run of basic")
    options = parser.parse_args()
    size, verdicts = (options.nodes, options.pods), []

    print(f"{options.nodes} nodes, {options.pods} pods\n")
    print("| shape | scheduler | pods/s | pods/s until the last event | CPU ms a pod | events |")
    print("| --- | --- | --- | --- | --- | --- |")
    for shape in options.shapes:
        _row(shape, "kube-scheduler", theirs := measure("kube-scheduler", shape, *size))
        _row(shape, "Hostler", ours := measure("hostler", shape, *size))
        speed, cpu = ours.pods_per_s / theirs.pods_per_s, ours.cpu_ms / theirs.cpu_ms
        least, most = TARGETS[shape]
        verdicts.append((speed >= least, f"{shape}: {speed:.2f} times the pods a second (at least {least})"))
        verdicts.append((cpu <= most, f"{shape}: {cpu:.2f} times the CPU a pod (at most {most})"))
        if shape == "basic" and not options.no_dry_runs:
            asked = measure("hostler", shape, *size, dry_runs=True)
            _row(shape, f"Hostler, with {asked.dry_run_count} dry runs", asked)
            slowdown = 1 - asked.pods_per_s / ours.pods_per_s
            met = slowdown <= MAX_SLOWDOWN and asked.dry_run_count > 0
            verdicts.append((met, f"dry runs: {slowdown:.0%} slower (at most {MAX_SLOWDOWN:.0%})"))
    print("", *(f"{'met' if met else 'MISSED':7}{text}" for met, text in verdicts), sep="\n")
    return 0 if all(met for met, _ in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
