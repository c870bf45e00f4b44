"""``hostler scale-up``."""

from functools import partial

from hostler import planning
from hostler.cli.answer import Answer, Map, Table
from hostler.cli.delivery import deliver
from hostler.cli.node_groups import NodeGroupsFile, additions_table, naming, read_groups
from hostler.cli.output import counted, money, say, warn
from hostler.cli.prices import PricedOptions, opened_with_prices
from hostler.cli.scenes import scene_before_plan
from hostler.cli.tables import pending_table


async def scale_up(*, node_groups: NodeGroupsFile = None, options: PricedOptions = PricedOptions()) -> bool:
    """Which nodes should be added for the pending pods? Finds a cheap mix of node groups."""
    groups = read_groups(node_groups)
    async with opened_with_prices(options, serves_pending=True) as (inputs, sandbox, advance, types):
        with naming(node_groups):
            result = await planning.scale_up(sandbox, groups, instance_types=types, on_progress=advance)
    nodes = counted(sum(each.count for each in result.add), "node")
    cost = f" at a cost of {money(result.cost)}" if result.cost else ""
    earlier = set(sandbox.placed)
    helped = [each for each in result.placed if each not in earlier]
    advice = f"Add {nodes}{cost} for {counted(len(helped), 'pod')}" if result.add else "Add no node"
    verdict = f"{advice}; {len(result.pending):,} left pending."
    warn(result.warnings)
    if result.cost and result.tight_cost is not None and result.tight_cost < result.cost:
        say(f"note: with a profile that packs pods more tightly, {money(result.tight_cost)} might do")
    tables = [
        additions_table(result.add),
        pending_table("Still pending after the plan", result.pending),
    ]
    details = [Table("Pods that would start", ["pod", "node"], [(each.pod, each.node) for each in helped])]
    answer = Answer(
        "scale-up",
        not result.pending,
        verdict,
        result,
        Map("before any node is added"),
        tables,
        details=details,
    )
    return await deliver(answer, options, partial(scene_before_plan, inputs, sandbox))
