"""What the planners' commands share."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Annotated

from cyclopts import Parameter

from hostler.cli.answer import Map
from hostler.cli.inputs import Inputs, calm_collector, read_inputs
from hostler.cli.options import Options
from hostler.cli.output import counted, progress, say, warn
from hostler.errors import InputError
from hostler.objects import Object, Pod, Selector
from hostler.planning.departing import empty_departing
from hostler.planning.evacuation import Blocked
from hostler.planning.evictions import Obstacle
from hostler.planning.sandbox import Progress, Sandbox
from hostler.wording import some

Labels = Annotated[str | None, Parameter(alias="-l", metavar="LABELS")]
Each = Annotated[
    bool,
    Parameter(
        show_default=False,
        help="Try every node alone, and then every zone. Named or selected nodes narrow it.",
    ),
]
By = Annotated[
    str | None,
    Parameter(
        metavar="LABEL", help="With --each, try only the sets of nodes that share a value of this label."
    ),
]
Ignored = Annotated[
    tuple[Obstacle, ...], Parameter(show_default=False, help="Evict pods in spite of this. Repeatable.")
]
NoWait = Annotated[
    bool,
    Parameter(show_default=False, help="Wait for no replacement, so that disruption budgets do not refill."),
]


@asynccontextmanager
async def opened(
    options: Options, *, serves_pending: bool = False, priced: Callable[[list[Object]], list[Object]] = list
) -> AsyncIterator[tuple[Inputs, Sandbox, Progress]]:
    """The input with its pending pods placed, under a progress bar.

    Unless the planner `serves_pending`, a warning names the pods that found no node. Nodes are `priced`
    before any pod is placed, since a profile may read prices.
    """
    inputs = await read_inputs(options, needs_nodes=not serves_pending)
    objects = priced(inputs.objects)
    calm_collector()
    with progress("Trying placements", None) as advance:
        sandbox = await Sandbox.of(
            objects, inputs.profiles, inputs.settings, on_progress=advance, now_s=inputs.now_s
        )
        with sandbox.forked():
            departure = await empty_departing(sandbox)
        yield inputs, sandbox, advance
    if sandbox.placed:
        say(f"note: the scheduler first placed {counted(len(sandbox.placed), 'pending pod')}")
    if sandbox.preempted:
        say(f"note: pending pods first preempted {some([each.pod for each in sandbox.preempted])}")
    warn(sandbox.failures)
    if departure.landed:
        say(f"note: room is kept for pods that lose their nodes anyway: {some(list(departure.landed))}")
    pending = [*(each.pod for each in sandbox.pending), *departure.stuck, *departure.stranded]
    if pending and not serves_pending:
        lack = "beyond what the profile reserves, the answer keeps no room for pods that stay pending"
        say(f"warning: {lack}: {some(pending)}")


def warn_if_podless(sandbox: Sandbox) -> None:
    """For a question whose answer is always yes on a dump of nodes alone."""
    if not sandbox.world.cluster.objects(Pod):
        say("warning: the input has no pod, so the answer shows nothing; dump the pods too, with -A")


def selected(sandbox: Sandbox, labels: str) -> list[str]:
    """The names of the nodes that a ``--selector`` matches. Raises `InputError` if there are none."""
    try:
        selector = Selector.parse(labels)
    except ValueError as error:
        raise InputError(f"--selector: {error}") from None
    if not selector.requirements:
        raise InputError("--selector is empty")
    if names := [node.name for node in sandbox.store.nodes if selector.matches(node.labels)]:
        return names
    raise InputError(f"--selector: no node matches {labels!r}")


def check_losses(demand: str, nodes: Sequence[str], selector: str | None, each: bool, by: str | None) -> None:
    if not (nodes or selector is not None or each):
        raise InputError(f"{demand}: NODE..., --selector LABELS or --each")
    if by is not None and not each:
        raise InputError("--by goes with --each")


def named(sandbox: Sandbox, nodes: Sequence[str], selector: str | None) -> list[str]:
    """The nodes that are named, and then those that are selected."""
    return [*nodes, *([] if selector is None else selected(sandbox, selector))]


def loss_name(by: str, name: str) -> str:
    """Such as ``zone east``."""
    return f"{by.rpartition('/')[2]} {name}"


def plan_map(plan: str, names: Sequence[str], blocked: Sequence[Blocked], meaning: str) -> Map:
    """The frames go round the nodes of a plan that works, or else round those where it fails."""
    if blocked:
        names, meaning = sorted({each.node for each in blocked}), f"has a pod that blocks the {plan}"
    return Map(f"before the {plan}", names, meaning)
