"""The cluster that a report shows, from whatever a command has of it."""

from collections.abc import Iterable

from hostler.actors.inspection import Inspection
from hostler.cli.inputs import Inputs
from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engines
from hostler.objects import Document, Pod
from hostler.planning.sandbox import Sandbox
from hostler.planning.simulate import Pending
from hostler.snapshot.store import SnapshotStore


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
