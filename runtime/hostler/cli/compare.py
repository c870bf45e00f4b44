"""``hostler compare``."""

from dataclasses import dataclass, fields
from typing import Annotated

from cyclopts import Parameter

from hostler import planning
from hostler.cli.inputs import calm_collector, read_config, read_inputs
from hostler.cli.options import FileName, Options, ProfileOptions, ShowAll
from hostler.cli.output import counted, money, print_json, print_line, print_section, print_table, progress
from hostler.errors import InputError


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CompareOptions(Options):
    config: Annotated[
        tuple[FileName, ...], Parameter(metavar="FILE_OR_NAME", show_default=False, json_list=False)
    ] = ()  # type: ignore[assignment]
    """A configuration to compare. Repeatable; a single one is compared with the default."""


async def compare(*, options: CompareOptions = CompareOptions(), show_all: ShowAll = False) -> None:
    """What would another configuration change? Simulates the same input under each."""
    if not options.config:
        raise InputError("say what to compare: --config A --config B")
    configs = []
    for source in options.config if len(options.config) > 1 else (None, *options.config):
        profiles, settings = read_config(ProfileOptions(config=source, seed=options.seed))
        configs.append((source or "default", profiles, settings))
    where = {field.name: getattr(options, field.name) for field in fields(Options) if field.name != "config"}
    inputs = await read_inputs(Options(**where), runs_controllers=True)
    calm_collector()
    with progress("Scheduling", None) as advance:
        result = await planning.compare(inputs.objects, configs, on_progress=advance)
    if options.output == "json":
        print_json(result)
    else:
        _print_tables(result, show_all)


def _print_tables(result: planning.Comparison, show_all: bool) -> None:
    outcomes = result.outcomes
    names = [each.config for each in outcomes]
    rows = [
        ["pods placed", *(f"{each.placed_count:,}" for each in outcomes)],
        ["pods pending", *(f"{each.pending_count:,}" for each in outcomes)],
        ["pods preempted", *(f"{each.preempted_count:,}" for each in outcomes)],
        ["nodes used", *(f"{each.nodes_used_count:,}" for each in outcomes)],
    ]
    for resource in sorted({name for each in outcomes for name, use in each.use.items() if use}):
        rows.append([f"use of {resource}", *(f"{each.use.get(resource, 0):.1%}" for each in outcomes)])
    if any(each.cost is not None for each in outcomes):
        rows.append(["cost", *(money(each.cost) for each in outcomes)])
    differences = [(each.pod, *(node or "-" for node in each.nodes)) for each in result.differences]
    print_section(["POD", *names], differences, show_all)
    print_table(["", *names], rows)
    print_line()
    print_line(f"The place of {counted(len(differences), 'pod')} differs.", style="bold")
