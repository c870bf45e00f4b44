"""``hostler capacity``."""

from collections import Counter
from typing import Annotated

from cyclopts import Parameter

from hostler import manifests
from hostler.cli.inputs import report_reading
from hostler.cli.options import FileName, Options, ShowAll
from hostler.cli.output import counted, print_json, print_line, print_section
from hostler.cli.report import Report, ReportFile, Tables, scene_before_plan
from hostler.cli.what_if import opened
from hostler.errors import InputError
from hostler.framework.settings import followed
from hostler.objects import PersistentVolumeClaim, Pod, ResourceClaim, ResourceQuota
from hostler.planning import capacity as count_copies
from hostler.workloads.ownership import WORKLOADS

_NOT_CONSULTED = {*WORKLOADS, Pod, PersistentVolumeClaim, ResourceClaim, ResourceQuota}


async def capacity(
    *,
    of: Annotated[FileName, Parameter(metavar="FILE", allow_leading_hyphen=True)],
    options: Options = Options(),
    limit: int | None = None,
    report: ReportFile = None,
    show_all: ShowAll = False,
) -> bool:
    """How many more copies of these workloads fit? Nothing is evicted to make room.

    Args:
        of: The workloads of one copy, each with all of its replicas.
        limit: Stop counting at this many copies.
    """
    async with opened(options) as (inputs, sandbox, advance):
        # The file is expanded in full even where the cluster runs the same workloads already.
        beside = [obj for obj in inputs.objects if type(obj) not in _NOT_CONSULTED]
        read = manifests.load([of], beside=beside, release=followed(inputs.settings))
        report_reading(read)
        if not any(isinstance(obj, Pod) for obj in read.objects):
            raise InputError(f"{of}: there is no pod to copy, and no workload with a replica")
        result = await count_copies(sandbox, read.objects, limit=limit, on_progress=advance)
    by_node = Counter(each.node for each in result.pods)
    fit = "1 more copy fits" if result.copies == 1 else f"{result.copies:,} more copies fit"
    verdict = f"{fit}: {counted(len(result.pods), 'pod')} on {counted(len(by_node), 'node')}."
    if options.output == "json":
        print_json(result)
    else:
        rows = sorted(by_node.items(), key=lambda row: (-row[1], row[0]))
        print_section(["NODE", "NEW PODS"], rows, show_all)
        print_line(verdict, style="bold")
        if result.stopped_by:
            print_line(f"The next stops at {result.stopped_by}: {result.message}")
        else:
            print_line(f"{result.message.capitalize()}.")
    if report is not None:
        tables: Tables = {
            "What stops the next copy": [{"pod": result.stopped_by, "message": result.message}],
            "Nodes that take copies": [{"node": name, "new_pods": n} for name, n in by_node.most_common()],
        }
        page = Report("capacity", verdict, tables=tables, marked=list(by_node), mark_meaning="takes copies")
        page.write(report, await scene_before_plan(inputs, sandbox))
    return result.copies > 0
