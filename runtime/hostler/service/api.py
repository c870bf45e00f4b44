"""What each JSON route does. Queries work in the budget's turns."""

import re
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial

import anyio
import msgspec
from starlette.requests import Request

from hostler.cluster.errors import ClusterError, NotFound
from hostler.engine.engine import Engines
from hostler.errors import InputError, did_you_mean
from hostler.framework.settings import followed
from hostler.objects import KINDS, Document, Node, Object, Pod
from hostler.objects.features import Release
from hostler.planning.explain import explain_pod
from hostler.service import editing, views
from hostler.service.additions import read_additions
from hostler.service.dry_run import DryRun
from hostler.service.posted import Policies, read_posted
from hostler.service.rollouts import simulate_rollout
from hostler.service.search import Search
from hostler.service.state import ServiceState

MAX_DRY_RUN_PODS = 1000
MAX_ADDED_PODS = 10_000
_POD_KEY = re.compile(r"[a-z0-9][-a-z0-9]*/[a-z0-9][-.a-z0-9]*")


class Api:
    def __init__(self, state: ServiceState) -> None:
        self._state, self._budget, self._policies = state, state.budget, Policies(state.cluster)
        self._one_addition = anyio.CapacityLimiter(1)  # Each must see what the last left of a quota.

    async def statistics(self, request: Request) -> object:
        state, leadership = self._state, self._state.leadership
        return {
            "role": state.role,
            "leader": leadership.election.leader if leadership else None,
            "profiles": [profile.name for profile in state.profiles],
            "editable": state.editable is not None,
            "decision_count": state.decision_count,
            "problems": state.problems(),
            **msgspec.structs.asdict(state.running().statistics()),
        }

    async def queue(self, request: Request) -> object:
        async with self._budget.turn():
            return views.queue(
                await self._state.running().inspection.waiting(), number_in(request, "limit", 500)
            )

    async def pending(self, request: Request) -> object:
        async with self._budget.turn():
            waiting, limit = await self._state.running().inspection.waiting(), number_in(request, "limit", 20)
            return views.causes(views.refusals(waiting), limit) | {"untried": views.untried(waiting, limit)}

    async def queues(self, request: Request) -> object:
        if not any(use.serves("dispatch") for profile in self._state.profiles for use in profile.plugins):
            return {"queues": []}
        async with self._query() as engines:
            uses = ((engine.profile.name, use) for engine in engines for use in engine.queue_use())
            return {"queues": [{"profile": name, **msgspec.structs.asdict(use)} for name, use in uses]}

    async def find(self, request: Request) -> object:
        inspection = self._state.running().inspection
        search = Search(request.query_params.get("q", ""), number_in(request, "limit", 200))
        pods = inspection.known(Pod)
        if _POD_KEY.fullmatch(key := search.query) and key not in pods:
            with suppress(NotFound):
                pods = {**pods, key: await self._unwatched_pod(key)}
        return await search.run(inspection.known(Node), pods, self._budget)

    async def history(self, request: Request) -> object:
        async with self._budget.turn():
            return {"charts": self._state.timeline.charts()}

    async def nodes(self, request: Request) -> object:
        async with self._query() as engines:
            store, wanted = engines.first.store, request.query_params.getlist("label")
            return views.nodes(store) | (views.labels(store, wanted) if wanted else {})

    async def node(self, request: Request) -> object:
        async with self._query() as engines:
            return views.node(engines.first.store, request.path_params["name"])

    async def decisions(self, request: Request) -> object:
        state, after, limit = self._state, number_in(request, "after", 0), number_in(request, "limit", 100)
        async with self._budget.turn():
            return views.decisions(state.recent, state.decision_count, after, limit)

    async def explain(self, request: Request) -> object:
        key, limit = "{namespace}/{name}".format(**request.path_params), number_in(request, "limit", 100)
        pods = self._state.running().inspection.known(Pod)
        pod = pods.get(key) or await self._unwatched_pod(key)
        async with self._query() as engines:
            found = views.explanation(await explain_pod(engines, pod, pods.values()), limit)
        return found | views.pod_state(pod) | {"is_ours": self._state.is_ours(pod)} | self._version()

    async def _unwatched_pod(self, key: str) -> Pod:
        """The watch of an API server leaves out finished pods. Raises `NotFound`."""
        try:
            with suppress(NotFound):
                if _POD_KEY.fullmatch(key):
                    return await self._state.cluster.get(Pod, key)
        except ClusterError as error:
            raise NotFound(
                f"no pod {key} runs or waits; whether it has finished is unknown: {error}"
            ) from None
        raise NotFound(f"there is no pod {key}")

    async def shadow(self, request: Request) -> object:
        if (shadow := self._state.shadow) is None:
            raise NotFound("this service is not a shadow")
        cases = [case for latest in shadow.disagreements.values() for case in reversed(latest)]
        return {**shadow.summary(), "disagreements": cases, **self._version()}

    async def dry_run(self, request: Request) -> object:
        body = request.state.body
        if flag_in(request, "apply"):
            rollout = await simulate_rollout(self._state, body, MAX_DRY_RUN_PODS)
            return msgspec.structs.asdict(rollout) | self._version()
        beside, warnings = await self._policies.current()
        async with self._budget.turn():
            if b"DaemonSet" in body:  # the one kind that is expanded by node
                beside = [*beside, *self._state.running().inspection.known(Node).values()]
            posted = await read_posted(
                body, beside, MAX_DRY_RUN_PODS, self._release(), expand_stateful_sets=True
            )
            trial = DryRun(posted.objects)
        while not trial.done:
            async with self._query() as engines:
                await trial.advance(engines)
        return {
            **trial.outcome(),
            "failures": posted.refused,
            "unchecked": [*posted.unchecked, *(f"Pod {key}" for key in trial.pinned)],
            "warnings": [*self._state.problems(), *warnings, *posted.warnings, *trial.warnings()],
            **self._version(),
        }

    async def add(self, request: Request) -> object:
        cluster, body = self._state.to_edit(), request.state.body
        async with self._one_addition:
            posted, documents = await read_additions(body, cluster.in_memory, MAX_ADDED_PODS, self._release())
        await cluster.write(partial(editing.add, cluster.in_memory, posted.objects, documents))
        return {"added": views.names(posted.objects), "warnings": posted.warnings}

    async def get(self, request: Request) -> object:
        return await self._state.to_edit().get_document(_kind(request), request.path_params["key"])

    async def delete(self, request: Request) -> object:
        cluster = self._state.to_edit()
        deletion = partial(editing.delete, cluster.in_memory, _kind(request), request.path_params["key"])
        return {"deleted": views.names(await cluster.write(deletion))}

    def _release(self) -> Release | None:
        scheduler = self._state.scheduler
        return followed(scheduler.settings) if scheduler else None

    def _version(self) -> Document:
        return {"kubernetes_version": self._state.running().settings.features.version}

    def _query(self) -> AbstractAsyncContextManager[Engines]:
        return self._budget.query(self._state.running().inspection)


def _kind(request: Request) -> type[Object]:
    if (kind := request.path_params["kind"]) not in KINDS:
        raise NotFound(f"there is no kind {kind!r}{did_you_mean(kind, KINDS)}")
    return KINDS[kind]


def number_in(request: Request, name: str, default: int) -> int:
    text = request.query_params.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise InputError(f"{name} must be a whole number of 0 or more, not {text[:40]!r}")
    return int(text)


def flag_in(request: Request, name: str) -> bool:
    if (text := request.query_params.get(name, "false")) not in ("true", "false"):
        raise InputError(f"{name} must be true or false, not {text[:40]!r}")
    return text == "true"
