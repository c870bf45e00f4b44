"""How Hostler's costs grow, and what else is not a ratio to kube-scheduler.

``python -m benchmarks.scale`` runs all parts, and rewrites their table in docs/performance.md.
"""

import argparse
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from msgspec.structs import replace

from benchmarks import figures, offline
from benchmarks.figures import Row
from hostler.load import Stream, make_stream
from hostler.objects import Pod

NODES, PODS = 5000, 20_000


def cost_us(stream: Stream, rounds: int, *flags: object) -> float:
    return median(offline.pod_times_s(stream, rounds, flags)) * 1e6


def stream_of(shape: str, node_count: int = NODES, pod_count: int = PODS) -> Stream:
    return make_stream(shape, node_count=node_count, pod_count=pod_count)


def with_residents(stream: Stream, count: int) -> Stream:
    """Placed pods of 1,000 other apps, dealt out evenly, with a pod of the stream as their pattern."""
    model, specs = next(stream_of("basic", 1, 1).pods()), {}
    residents = []
    for index in range(count):
        node = stream.nodes[index % len(stream.nodes)].name
        meta = replace(model.metadata, name=f"resident-{index}", labels={"app": f"resident-{index % 997}"})
        residents.append(Pod(meta, specs.setdefault(node, replace(model.spec, node_name=node))))
    return dataclasses.replace(stream, setup=[*stream.setup, *residents])


def start_up(rounds: int) -> Iterator[Row]:
    times_s = [offline.hostler("--help").elapsed_s for _ in range(2 * rounds + 1)]
    yield "`hostler --help`", f"{median(times_s):.2f} s"


def latency(rounds: int) -> Iterator[Row]:
    for shape in "production", "mixed", "basic":
        p99 = [offline.load(shape, NODES, PODS, "--rate", 2000)["latency_ms"]["p99"] for _ in range(rounds)]
        yield f"`{shape}` at 2,000 pods a second, p99 time to binding", f"{median(p99):.1f} ms"


def large_input(rounds: int) -> Iterator[Row]:
    stream = with_residents(stream_of("basic", pod_count=1), 150_000)
    with tempfile.TemporaryDirectory() as folder:
        offline.write([*stream.nodes, *stream.setup, *stream.pods()], path := Path(folder, "cluster.json"))
        runs = [offline.hostler("simulate", "-f", path, "-o", "json") for _ in range(rounds)]
    took = f"{median(run.elapsed_s for run in runs):.1f} s, {runs[0].peak_mib:.0f} MiB"
    yield "`simulate` of one pod with 150,000 existing pods, from JSON", took


def placed_pods(rounds: int) -> Iterator[Row]:
    for shape in "services", "spread", "anti-affinity", "preferred-affinity":
        empty = cost_us(stream_of(shape), rounds)
        full = cost_us(with_residents(stream_of(shape), 100_000), rounds)
        yield f"`{shape}` with 100,000 existing pods", _growth(empty, full)


def many_nodes(rounds: int) -> Iterator[Row]:
    for shape, count in ("basic", PODS), ("unique", 5000), ("spread", PODS), ("mixed", 10_000):
        few, many = (cost_us(stream_of(shape, nodes, count), rounds) for nodes in (NODES, 10 * NODES))
        yield f"`{shape}` at 50,000 nodes", _growth(few, many)


def _growth(before_us: float, after_us: float) -> str:
    return f"{after_us:,.0f} µs a pod, {after_us / before_us:.1f} times as long"


def main() -> None:
    parts = {part.__name__: part for part in (start_up, latency, large_input, placed_pods, many_nodes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    table = figures.table_of(row for name in options.parts for row in parts[name](options.rounds))
    if options == parser.parse_args([]):
        figures.publish("scale", table)


if __name__ == "__main__":
    main()
