"""``hostler load``."""

import gc
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from hostler import manifests
from hostler.actors.inspection import Inspection
from hostler.cli import transcript
from hostler.cli.answer import AnswerOptions
from hostler.cli.delivery import deliver
from hostler.cli.inputs import announce, calm_collector, read_config, read_release, report_reading
from hostler.cli.load_guest import as_guest
from hostler.cli.load_results import Result, answer_of, print_results
from hostler.cli.options import File, FileName, Name, ProfileOptions
from hostler.cli.output import counted, progress, say
from hostler.cli.scenes import scene_in
from hostler.errors import InputError
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings, followed
from hostler.load import (
    SHAPES,
    Arrival,
    LoadReport,
    Stream,
    due_times,
    find_rate,
    make_mix,
    make_stream,
    run_load,
)
from hostler.load.guest import Guest
from hostler.load.timeline import Chart, Timeline
from hostler.objects import Document, Object
from hostler.objects.features import Release, newest_kubelet

_REPEATABLE = Parameter(show_default=False, json_list=False)
_Mix = Annotated[tuple[FileName, ...], _REPEATABLE, Parameter(metavar="PATH", allow_leading_hyphen=True)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class LoadOptions(AnswerOptions):
    config: Annotated[tuple[FileName, ...], _REPEATABLE, Parameter(metavar="FILE_OR_NAME")] = ()  # type: ignore[assignment]
    """A configuration. Repeatable: each gets the same stream on a fresh cluster."""
    kubeconfig: File = None
    """A test cluster to write to. All that is made there is deleted afterwards."""
    context: Name = None
    """The same, by a context in --kubeconfig or else in kubectl's files."""


async def load(
    *,
    shape: Annotated[str | None, Parameter(help=f"One of: {', '.join(SHAPES)}. Default: basic.")] = None,
    mix: _Mix = (),
    nodes: int = 1000,
    pods: int = 10_000,
    rate: float | None = None,
    arrival: Arrival = "steady",
    target_p99_ms: float | None = None,
    search_timeout_s: float = 120,
    options: LoadOptions = LoadOptions(),
) -> bool:
    """Feeds a stream of pods to the scheduler, on the embedded cluster or on a test cluster.

    Args:
        mix: Manifests to make the stream of. Each workload's replicas are its weight, and the Nodes are
            repeated up to --nodes. Repeatable. What -f gives joins the cluster and not the stream.
        nodes: How many nodes to make.
        pods: How many pods arrive.
        rate: Pods a second. Default: all at once.
        arrival: How arrivals are spaced, at a rate.
        target_p99_ms: Search for the highest rate at which the p99 latency is at most this.
        search_timeout_s: How long each search may take, after its first run.
    """
    is_search, sources = target_p99_ms is not None, options.config or (None,)
    _check_sources(mix, shape, options)
    if is_search and rate is not None:
        raise InputError("give --rate or --target-p99-ms, which searches for a rate, not both")
    if options.report is not None and (is_search or len(sources) > 1):
        raise InputError("--report shows one run: give one --config, and no --target-p99-ms")
    due_times(rate, arrival)  # bad arguments are refused before a cluster is touched
    shared = {
        each.name: getattr(options, each.name) for each in fields(ProfileOptions) if each.name != "config"
    }
    configs = [read_config(ProfileOptions(config=source, **shared)) for source in sources]
    seed, shape = configs[0][1].seed, shape or "basic"
    shaped = partial(make_stream, shape, node_count=nodes, pod_count=pods, seed=seed)
    stream, release = _read_mix(mix, options, nodes, pods, configs[0][1]) if mix else (shaped(), Release())
    release = await read_release(options) if options.live else release
    version = release.version or newest_kubelet(stream.nodes)
    configs = [(profiles, settings.for_cluster(version, release.gates)) for profiles, settings in configs]
    transcript.current().versions.clear()
    for _, settings in configs:
        announce(settings)
    calm_collector(short_pauses=True)

    scene: Document = {}
    charts: list[Chart] = []

    async def look(inspection: Inspection, timeline: Timeline) -> None:
        charts.extend(timeline.charts())
        scene.update(await scene_in(inspection))

    async def run(
        name: str, profiles: list[Profile], settings: Settings, *, rate_per_s: float | None
    ) -> LoadReport:
        gc.collect()  # or this run would pay for the last one's cluster
        with progress(f"{name}, {_pace(rate_per_s)}", pods) as advance:
            feed: Callable[..., Awaitable[LoadReport]] = partial(
                run_load,
                profiles=profiles,
                settings=replace(settings, seed=seed),
                rate_per_s=rate_per_s,
                arrival=arrival,
                on_progress=advance,
                on_end=None if options.report is None else look,
            )

            def visit(guest: Guest) -> Awaitable[LoadReport]:
                return feed(shaped(namespace=guest.namespace), guest=guest)

            return await (
                as_guest(options.kubeconfig, options.context, visit) if options.live else feed(stream)
            )

    results = []
    for name, (profiles, settings) in zip((source or "default" for source in sources), configs, strict=True):
        attempt = partial(run, name, profiles, settings)
        if target_p99_ms is None:
            results.append(Result(name, await attempt(rate_per_s=rate)))
        else:
            search = await find_rate(attempt, target_p99_ms, timeout_s=search_timeout_s)
            results.append(Result(name, search.report, search))
    pace = f"for a p99 of {target_p99_ms:,g} ms" if is_search else _pace(rate)
    title = f"{', '.join(mix) or shape} on {counted(nodes, 'node')}, {pace}"

    async def last_scene() -> Document:
        return scene

    layout = partial(print_results, results=results, title=title, show_all=options.show_all)
    return await deliver(answer_of(results, title, charts), options, last_scene, print_tables=layout)


def _check_sources(mix: Sequence[str], shape: str | None, options: LoadOptions) -> None:
    if mix and shape:
        raise InputError("give --mix or --shape, not both")
    if options.files and not mix:
        raise InputError("-f only adds to the cluster of a mix: give the workloads with --mix")
    if mix and options.live:
        raise InputError("a mix runs only on the embedded cluster: give a file from hostler snapshot with -f")


def _read_mix(
    paths: Sequence[str], options: LoadOptions, node_count: int, pod_count: int, settings: Settings
) -> tuple[Stream, Release]:
    transcript.current().allows_unchecked = options.allow_unchecked
    cluster, release = list[Object](), Release()
    if options.files:
        report_reading(
            read := manifests.load(options.files, release=followed(settings), namespace=options.namespace)
        )
        cluster, release = read.objects, read.release
    report_reading(
        read := manifests.load(paths, beside=cluster, release=followed(settings), namespace=options.namespace)
    )
    stream = make_mix(
        read.objects, node_count=node_count, pod_count=pod_count, seed=settings.seed, beside=cluster
    )
    for note in stream.notes:
        say(f"note: {note}")
    return stream, release if release.version else read.release


def _pace(rate_per_s: float | None) -> str:
    return f"{rate_per_s:,g} pods a second" if rate_per_s else "all pods at once"
