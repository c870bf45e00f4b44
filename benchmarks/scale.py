"""How Hostler's costs grow, and what else is not a ratio to kube-scheduler: ``python -m
benchmarks.scale``."""

import argparse
import dataclasses
import tempfile
from pathlib import Path
from statistics import median

from msgspec.structs import replace

from benchmarks import offline
from hostler import Depends, Plugin, Status
from hostler.load import Stream, make_stream
from hostler.objects import Pod

NODES, PODS = 5000, 20_000


class Plain(Plugin):
    def filter(self, pod, node):
        if node.labels.get("team", "") != pod.labels.get("team", ""):
            return Status.unresolvable("node(s) belonged to another team")
        return None


class Declared(Plain):
    depends = Depends(pods=False)

    def signature(self, pod):
        return pod.labels.get("team", "")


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


def start_up(rounds: int) -> None:
    print(
        f"hostler --help: {median(offline.hostler('--help').elapsed_s for _ in range(2 * rounds + 1)):.2f} s"
    )


def latency(rounds: int) -> None:
    for shape in "basic", "mixed":
        p99 = [offline.load(shape, NODES, 10_000, "--rate", 2000)["latency_ms"]["p99"] for _ in range(rounds)]
        print(f"{shape} at 2,000 pods a second: p99 {median(p99):.1f} ms")


def large_input(rounds: int) -> None:
    stream = with_residents(stream_of("basic", pod_count=1), 150_000)
    with tempfile.TemporaryDirectory() as folder:
        offline.write([*stream.nodes, *stream.setup, *stream.pods()], path := Path(folder, "cluster.json"))
        del stream
        runs = [offline.hostler("simulate", "-f", path, "-o", "json") for _ in range(rounds)]
    print(f"150,000 placed pods: {median(r.elapsed_s for r in runs):.1f} s, {runs[0].peak_mib:.0f} MiB")


def placed_pods(rounds: int) -> None:
    for shape in "services", "spread", "anti-affinity", "preferred-affinity":
        empty, full = (
            cost_us(stream_of(shape), rounds),
            cost_us(with_residents(stream_of(shape), 100_000), rounds),
        )
        print(f"{shape} beside 100,000 placed pods: {full:.0f} µs, {full / empty:.2f} times as much")


def many_nodes(rounds: int) -> None:
    for shape, count in ("basic", PODS), ("unique", 5000), ("spread", 10_000), ("mixed", 10_000):
        few, many = (cost_us(stream_of(shape, nodes, count), rounds) for nodes in (NODES, 10 * NODES))
        print(f"{shape} at 50,000 nodes: {many:.0f} µs, {many / few:.1f} times as much")


def python_filter(rounds: int) -> None:
    for plugin, count in (Plain, 2000), (Declared, PODS):
        with tempfile.TemporaryDirectory() as folder:
            use = f"benchmarks.scale:{plugin.__name__}"
            (config := Path(folder, "team.toml")).write_text(f'[[profiles]]\nplugins.Team.use = "{use}"\n')
            cost = cost_us(stream_of("basic", pod_count=count), rounds, "--config", config)
        print(f"basic with a {plugin.__name__.lower()} per-node filter: {cost:.0f} µs")


def main() -> None:
    parts = {
        part.__name__: part
        for part in (start_up, latency, large_input, placed_pods, many_nodes, python_filter)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.rounds)


if __name__ == "__main__":
    main()
