"""The JSON routes for a program that runs pods: it reads events, and reports back."""

import anyio
import msgspec
from starlette.requests import Request

from hostler.cluster.errors import NotFound
from hostler.controllers import pod_reports
from hostler.errors import InputError, did_you_mean
from hostler.objects import Document, ObjectMeta, Pod
from hostler.service.api import number_in
from hostler.service.event_log import EVENTS_PER_PAUSE
from hostler.service.events import PodEvent, as_json
from hostler.service.state import ServiceState

MAX_WAIT_S, MAX_EVENTS = 50, 10_000
_REPORTS = "started", "succeeded", "failed", "stopped"


class PodRoutes:
    def __init__(self, state: ServiceState) -> None:
        self._state = state

    async def events(self, request: Request) -> Document:
        log, after = self._state.events, request.query_params.get("after")
        wait_s, limit = number_in(request, "wait_s", 0), number_in(request, "limit", 1000)
        if wait_s > MAX_WAIT_S or not 1 <= limit <= MAX_EVENTS:
            raise InputError(f"wait_s may be at most {MAX_WAIT_S}, and limit from 1 to {MAX_EVENTS:,}")
        if after is None:
            async with self._state.budget.turn():
                listing = await log.listing()
                return {"events": await _encoded(listing.events), "cursor": listing.cursor}
        with anyio.move_on_after(wait_s):
            await log.wait(after)
        events = await log.read(after, limit)
        return {"events": await _encoded(events), "cursor": events[-1].cursor if events else after}

    async def report(self, request: Request) -> Document:
        cluster, report = self._state.to_edit(), request.path_params["report"]
        if report not in _REPORTS:
            raise NotFound(f"there is no report {report!r}{did_you_mean(report, _REPORTS)}")
        if not (uid := request.query_params.get("uid")):
            raise InputError("a report needs the pod's uid, since a later pod may have its name")
        pod = Pod(
            ObjectMeta(request.path_params["name"], namespace=request.path_params["namespace"], uid=uid)
        )
        if report == "started":
            await pod_reports.report_started(cluster, pod, cluster.clock.now)
        elif report == "stopped":
            await pod_reports.report_stopped(cluster, pod)
        else:
            await pod_reports.report_finished(
                cluster, pod, cluster.clock.now, succeeded=report == "succeeded"
            )
        return {}


async def _encoded(events: list[PodEvent]) -> list[msgspec.Raw]:
    encoded = []
    for number, event in enumerate(events, 1):
        encoded.append(msgspec.Raw(msgspec.json.encode(as_json(event))))
        if number % EVENTS_PER_PAUSE == 0:
            await anyio.lowlevel.checkpoint()
    return encoded
