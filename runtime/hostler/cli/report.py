"""``--report FILE.html``: a command's answer and its cluster, on the page that `serve` shows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from hostler.actors.inspection import Inspection
from hostler.cli import unchecked
from hostler.cli.inputs import Inputs
from hostler.cli.options import FileName
from hostler.cli.output import say
from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engines
from hostler.manifests.saving import write_whole
from hostler.objects import Document, Pod
from hostler.planning.sandbox import Sandbox
from hostler.planning.simulate import Pending
from hostler.snapshot.store import SnapshotStore

if TYPE_CHECKING:
    from hostler.load.timeline import Chart


def _check_place(_: object, path: str | None) -> None:
    """Before the work, which may be long."""
    if path is not None and (Path(path).is_dir() or not Path(path).parent.is_dir()):
        raise ValueError("It must name a file in a folder that exists.")


ReportFile = Annotated[
    FileName | None,
    Parameter(
        metavar="FILE.html", validator=_check_place, help="Also write the answer as a page, in one file."
    ),
]
Tables = Mapping[str, Sequence[object]]
"""By title, lists of records that have the same fields."""


@dataclass(frozen=True)
class Report:
    """What a command adds to the views of its cluster.

    The map shows the cluster at `moment`, at first coloured by `resource`, with a frame round the `marked`.
    """

    command: str
    verdict: str
    moment: str = "before the plan"
    figures: Mapping[str, str | float] = field(default_factory=dict)
    tables: Tables = field(default_factory=dict)
    charts: "Sequence[Chart]" = ()
    resource: str = "cpu"
    marked: Sequence[str] = ()
    mark_meaning: str = ""

    def write(self, path: str, scene: Document) -> None:
        from hostler.service.page.document import report_page  # the HTTP stack is slow to import

        versions = " and ".join(dict.fromkeys(unchecked.current().versions))
        figures = {"figures": {**self.figures, "Decided as Kubernetes": versions}} if versions else {}
        write_whole(report_page(vars(self) | figures | scene).encode(), path)
        say(f"note: wrote the report {path}")


async def scene_of(inputs: Inputs, pending: Iterable[Pending]) -> Document:
    """The cluster that the inputs' objects make."""
    pods = (obj for obj in inputs.objects if isinstance(obj, Pod))
    return await _scene(inputs, SnapshotStore(inputs.objects), pending, pods)


async def scene_before_plan(inputs: Inputs, sandbox: Sandbox) -> Document:
    return await _scene(inputs, sandbox.store, sandbox.pending, (pod.pod for pod in sandbox.unplaced))


async def scene_in(inspection: Inspection) -> Document:
    """The cluster of a running scheduler."""
    from hostler.service.page.scene import scene
    from hostler.service.views import refusals

    waiting = await inspection.waiting()
    async with inspection.query() as engines:
        return await scene(engines, refusals(waiting), (each.pod.pod for each in waiting))


async def _scene(
    inputs: Inputs, store: SnapshotStore, pending: Iterable[Pending], pods: Iterable[Pod]
) -> Document:
    from hostler.scheduling.causes import Refusal
    from hostler.service.page.scene import scene

    engines = Engines(inputs.profiles, store, AsyncDriver(), inputs.settings)
    return await scene(engines, [Refusal(each.pod, each.message) for each in pending], pods)
