"""``hostler compare``."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from hostler import planning
from hostler.cli.answer import Answer, Forms, Map, Table
from hostler.cli.delivery import deliver
from hostler.cli.inputs import Inputs, calm_collector, read_config, read_each, with_flags
from hostler.cli.options import FileName, Options, ShowAll
from hostler.cli.output import counted, money, print_line, print_section, print_table, progress, warn
from hostler.cli.prices import InstanceTypesFile, read_types, with_prices
from hostler.errors import InputError
from hostler.planning.compare import compare_each


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CompareOptions(Options):
    config: Annotated[
        tuple[FileName, ...], Parameter(metavar="FILE_OR_NAME", show_default=False, json_list=False)
    ] = ()  # type: ignore[assignment]
    """A configuration to compare. Repeatable; a single one is compared with the default."""
    kubernetes_version: Annotated[
        tuple[str, ...], Parameter(metavar="1.N", show_default=False, json_list=False)
    ] = ()  # type: ignore[assignment]
    """A release to compare. Repeatable; with no --config, a single one is compared with the input's own."""


async def compare(
    *,
    options: CompareOptions = CompareOptions(),
    instance_types: InstanceTypesFile = None,
    show_all: ShowAll = False,
) -> bool:
    """What would another configuration or version change? Simulates the same input under each."""
    sources: list[str | None] = [*options.config]
    versions: list[str | None] = [*options.kubernetes_version]
    if not sources and not versions:
        raise InputError("say what to compare: --config A --config B, or --kubernetes-version 1.N")
    if len(sources) < 2 and len(versions) < 2:
        (sources if sources else versions).insert(0, None)
    shared = (field.name for field in fields(Options) if field.name not in ("config", "kubernetes_version"))
    plain = Options(**{name: getattr(options, name) for name in shared})
    read = [(source, read_config(replace(plain, config=source))) for source in sources or [None]]
    given = [
        (source or "default", (profiles, with_flags(settings, replace(plain, kubernetes_version=version))))
        for source, (profiles, settings) in read
        for version in versions or [None]
    ]
    types = read_types(instance_types)
    inputs = await read_each(plain, [config for _, config in given], runs_controllers=True)
    runs = []
    for (name, _), version, each in zip(given, _version_labels(inputs), inputs, strict=True):
        parts = [name] * (len(sources) > 1) + [version] * (len(versions) > 1)
        runs.append((with_prices(each.objects, types), " ".join(parts), each.profiles, each.settings))
    calm_collector()
    with progress("Scheduling", None) as advance:
        result = await compare_each(runs, advance)
    warn([f"with {each.config}: {failure}" for each in result.outcomes for failure in each.failures])
    forms = Forms(output=options.output, show_all=show_all)
    return await deliver(_answer(result), forms, None, print_tables=partial(_print, show_all=show_all))


def _version_labels(inputs: list[Inputs]) -> list[str]:
    """Such as ``1.33``; or, where two versions come to the same release, each as it was given."""
    pairs = [(each.settings.features.version, each.settings.kubernetes_version) for each in inputs]
    spellings = Counter(release for release, _ in set(pairs))
    return [given if given and spellings[release] > 1 else release for release, given in pairs]


def _answer(result: planning.Comparison) -> Answer:
    outcomes = result.outcomes
    names = [each.config for each in outcomes]
    rows = [
        ["pods placed", *(f"{each.placed_count:,}" for each in outcomes)],
        ["pods pending", *(f"{each.pending_count:,}" for each in outcomes)],
        ["pods preempted", *(f"{each.preempted_count:,}" for each in outcomes)],
        ["nodes used", *(f"{each.nodes_used_count:,}" for each in outcomes)],
    ]
    if any(each.failures for each in outcomes):
        rows.insert(2, ["failures", *(f"{len(each.failures):,}" for each in outcomes)])
    for resource in sorted({name for each in outcomes for name, use in each.use.items() if use}):
        rows.append([f"use of {resource}", *(f"{each.use.get(resource, 0):.1%}" for each in outcomes)])
    if any(each.cost is not None for each in outcomes):
        rows.append(["cost", *(money(each.cost) for each in outcomes)])
    differences = [(each.pod, *(node or "-" for node in each.nodes)) for each in result.differences]
    verdict = f"The place of {counted(len(differences), 'pod')} differs."
    verdict = verdict if differences else "No pod is placed differently."
    tables = [Table("Differences", ["POD", *names], differences), Table("Outcomes", ["", *names], rows)]
    return Answer("compare", True, verdict, result, Map("as given"), tables, only_measures=True)


def _print(answer: Answer, show_all: bool) -> None:
    """The headings are names, and keep their case."""
    differences, outcomes = answer.tables
    print_section(list(differences.headings), differences.rows, show_all)
    print_table(outcomes.headings, outcomes.rows)
    print_line()
    print_line(answer.verdict, style="bold")
