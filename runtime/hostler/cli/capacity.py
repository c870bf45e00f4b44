"""``hostler capacity``."""

from collections import Counter
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from hostler import manifests
from hostler.cli.answer import Answer, Map, Table
from hostler.cli.delivery import deliver
from hostler.cli.inputs import report_reading
from hostler.cli.options import FileName
from hostler.cli.output import counted
from hostler.cli.prices import PricedOptions, opened_with_prices
from hostler.cli.scenes import scene_before_plan
from hostler.errors import InputError
from hostler.framework.settings import followed
from hostler.manifests.job_kinds import added_kinds
from hostler.objects import PersistentVolumeClaim, Pod, ResourceClaim, ResourceQuota
from hostler.planning import capacity as count_copies
from hostler.workloads.ownership import WORKLOADS

_NOT_CONSULTED = {*WORKLOADS, Pod, PersistentVolumeClaim, ResourceClaim, ResourceQuota}


async def capacity(
    *,
    of: Annotated[FileName, Parameter(metavar="FILE", allow_leading_hyphen=True)],
    options: PricedOptions = PricedOptions(),
    limit: int | None = None,
) -> bool:
    """How many more copies of these workloads fit? Nothing is evicted to make room.

    Args:
        of: The workloads of one copy, each with all of its replicas.
        limit: Stop counting at this many copies.
    """
    async with opened_with_prices(options) as (inputs, sandbox, advance, _):
        # The file is expanded in full even where the cluster runs the same workloads already.
        beside = [obj for obj in inputs.objects if type(obj) not in _NOT_CONSULTED]
        read = manifests.load(
            [of],
            beside=beside,
            release=followed(inputs.settings),
            namespace=options.namespace,
            job_kinds=added_kinds(inputs.custom_objects),
        )
        report_reading(read)
        if not any(isinstance(obj, Pod) for obj in read.objects):
            raise InputError(f"{of}: there is no pod to copy, and no workload with a replica")
        result = await count_copies(sandbox, read.objects, limit=limit, on_progress=advance)
    by_node = Counter(each.node for each in result.pods)
    fit = "1 more copy fits" if result.copies == 1 else f"{result.copies:,} more copies fit"
    verdict = f"{fit}: {counted(len(result.pods), 'pod')} on {counted(len(by_node), 'node')}."
    rows = sorted(by_node.items(), key=lambda row: (-row[1], row[0]))
    stop = f"The next stops at {result.stopped_by}: {result.message}"
    answer = Answer(
        "capacity",
        result.copies > 0,
        verdict,
        result,
        Map("before any copy is added", list(by_node), "would take copies"),
        [Table("Nodes that would take copies", ["node", "new pods"], rows)],
        remarks=[stop if result.stopped_by else f"{result.message.capitalize()}."],
    )
    return await deliver(answer, options, partial(scene_before_plan, inputs, sandbox))
