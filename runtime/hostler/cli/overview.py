"""``hostler overview``."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from hostler.cli.answer import Answer, Map, Table
from hostler.cli.delivery import deliver
from hostler.cli.inputs import calm_collector, read_inputs
from hostler.cli.output import counted, money, progress, warn
from hostler.cli.prices import PricedOptions, read_types, with_prices
from hostler.cli.scenes import scene_of
from hostler.manifests.resource_rules import is_extended
from hostler.objects import Pod, Quantity, format_amount
from hostler.planning.as_it_is import is_pending
from hostler.planning.overview import Overview
from hostler.planning.overview import overview as survey
from hostler.planning.overview.usage import Usage
from hostler.planning.simulate import Pending

_ALWAYS_SHOWN = "cpu", "memory", "pods"


async def overview(
    *, options: PricedOptions = PricedOptions(), by: Annotated[str, Parameter(metavar="LABEL")] = "node"
) -> bool:
    """How full is the cluster? Shows requested against allocatable, and the largest pod that still fits.

    Args:
        by: node, pool, zone, or any label of nodes.
    """
    types, inputs = read_types(options.instance_types), await read_inputs(options)
    calm_collector()
    with progress("Trying pods", None) as advance:
        result = await survey(
            with_prices(inputs.objects, types),
            inputs.profiles,
            inputs.settings,
            by=by,
            namespace=options.namespace or "default",
            on_progress=advance,
        )
    warn(result.warnings)
    total, asked = result.total, {**result.total.requested, **result.pending}
    others = (r for r in sorted(asked) if is_extended(r) or total.requested.get(r) or result.pending.get(r))
    resources = list(dict.fromkeys([*_ALWAYS_SHOWN, *others]))
    shares = {name: _share(total.requested[name], total.allocatable[name]) for name in ("cpu", "memory")}
    pods = counted(total.requested["pods"], "pod")
    fill = f"{shares['cpu']} of CPU and {shares['memory']} of memory requested"
    verdict = f"{counted(total.node_count, 'node')} with {pods}: {fill}."
    answer = Answer(
        "overview",
        True,
        verdict,
        result,
        Map("as it is"),
        [_groups_table(result, by, resources), _namespaces_table(result, resources), _largest_table(total)],
        remarks=list(_remarks(result)),
        only_measures=True,
    )
    waiting = (
        Pending(pod.key, _condition(pod))
        for pod in inputs.objects
        if isinstance(pod, Pod) and is_pending(pod)
    )
    return await deliver(answer, options, partial(scene_of, inputs, waiting))


def _condition(pod: Pod) -> str:
    condition = pod.status.condition("PodScheduled")
    return (condition and condition.message) or "not tried yet"


def _groups_table(result: Overview, by: str, resources: list[str]) -> Table:
    groups, total = result.groups, result.total
    heading = by.rpartition("/")[2].lower()
    heading += " label" if heading in (*resources, "cordoned", "cost") else ""
    columns: dict[str, list[str | int]] = {heading: [each.name for each in groups]}
    if by != "node":
        columns["node count"] = [each.node_count for each in groups]
    for name in resources:
        columns[name] = [_use(name, each.requested, each.allocatable) for each in groups]
    for driver in total.devices:
        columns[f"{driver} devices"] = [_use(driver, each.allocated_devices, each.devices) for each in groups]
    columns["largest pod"] = [_largest(each) for each in groups]
    if total.cordoned_count:
        columns["cordoned"] = [each.cordoned_count for each in groups]
    if any(each.cost is not None for each in groups):
        columns["cost"] = [money(each.cost) for each in groups]
    return Table("Requested of allocatable", list(columns), list(zip(*columns.values(), strict=True)))


def _namespaces_table(result: Overview, resources: list[str]) -> Table:
    rows: list[list[str | int]] = [
        [
            each.name,
            *(format_amount(name, each.requested.get(name, 0)) for name in resources),
            each.pending["pods"],
        ]
        for each in result.namespaces
    ]
    return Table("Requests by namespace", ["namespace", *resources, "pending pods"], rows)


def _largest_table(total: Usage) -> Table:
    rows = [(resource, _amounts(pod.requests), pod.node) for resource, pod in total.largest.items()]
    return Table("Largest pods that fit", ["largest pod by", "requests", "fits on"], rows)


def _remarks(result: Overview) -> Iterator[str]:
    if not result.total.largest:
        yield "No node has room for a pod that has no tolerations."
    if count := result.pending["pods"]:
        asked = _amounts({name: n for name, n in result.pending.items() if n and name != "pods"})
        yield f"Not counted above: {counted(count, 'pending pod')}{asked and f', with requests of {asked}'}."


def _largest(usage: Usage) -> str:
    """The pod with most CPU, and the one with most memory if that is another."""
    sizes = (usage.largest[name].requests for name in ("cpu", "memory") if name in usage.largest)
    texts = (f"{_floor('cpu', each['cpu'])} CPU + {_floor('memory', each['memory'])}" for each in sizes)
    return " or ".join(dict.fromkeys(texts)) or "-"


def _amounts(amounts: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={_floor(name, amount)}" for name, amount in amounts.items())


def _floor(resource: str, amount: int) -> str:
    """Memory is rounded down, so that a pod of the size shown does fit."""
    if resource != "memory":
        return format_amount(resource, amount)
    return str(Quantity.from_nano((amount >> 20 << 20) * 10**9))


def _use(resource: str, requested: Mapping[str, int], allocatable: Mapping[str, int]) -> str:
    used, whole = requested.get(resource, 0), allocatable.get(resource, 0)
    if not (used or whole):
        return "-"
    return f"{format_amount(resource, used)}/{format_amount(resource, whole)} ({_share(used, whole)})"


def _share(used: int, whole: int) -> str:
    return f"{used / whole:.0%}" if whole else "none"
