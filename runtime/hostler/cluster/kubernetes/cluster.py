"""The `Cluster` protocol on a Kubernetes API server."""

import math
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any, NamedTuple

import anyio

from hostler.cluster.errors import (
    ClusterError,
    Conflict,
    Forbidden,
    KindNotServed,
    NotFound,
    OutcomeUnknown,
    Refused,
    Unavailable,
)
from hostler.cluster.kubernetes.conditions import identity, set_condition
from hostler.cluster.kubernetes.credentials import Credentials
from hostler.cluster.kubernetes.decoding import decode, parse
from hostler.cluster.kubernetes.discovery import Discovery
from hostler.cluster.kubernetes.election import Election
from hostler.cluster.kubernetes.events import EventWriter
from hostler.cluster.kubernetes.finalizers import add_finalizers, tripped_on_spaces
from hostler.cluster.kubernetes.kubeconfig import Access, from_kubeconfig, from_service_account
from hostler.cluster.kubernetes.paths import collection_path, object_path
from hostler.cluster.kubernetes.rate_limit import RateLimit
from hostler.cluster.kubernetes.reading import list_all, watch_all
from hostler.cluster.kubernetes.requests import Requester
from hostler.cluster.kubernetes.window import Window
from hostler.cluster.protocol import UNREADABLE, K, Listing, Notice, WatchEvent
from hostler.errors import InputError
from hostler.manifests.versions import is_rewritten, kind_in
from hostler.objects import Condition, Document, Object, Pod, to_document
from hostler.objects.features import Release

_GATES_KEPT_S = 300.0
_GATE = re.compile(rb'\nkubernetes_feature_enabled\{name="(\w+)"[^}]*\} (\d)')


class ServerVersion(NamedTuple):
    """`major` and `minor` are the version that the server behaves as, which may be older than its `build`."""

    major: int
    minor: int
    build: str


class KubernetesCluster:
    """Made by `connect`. The methods that `Cluster` has keep its contract. The others are for Hostler's own
    service, and may change between versions.

    `may_write` is asked just before each of their writes is sent, events included; if it says no, the
    write raises `Unavailable`. It can be replaced at any time, as by an election's `holds`.
    `namespace` is that of the kubeconfig's context, or of the pod that we run in.
    """

    selects_fields = True

    def __init__(
        self,
        access: Access,
        credentials: Credentials,
        may_write: Callable[[], bool],
        max_bindings: int,
        rate_limit: Callable[[], RateLimit | None],
    ) -> None:
        self.may_write, self.namespace = may_write, access.namespace
        self._copy = partial(KubernetesCluster, access, credentials, may_write, max_bindings, rate_limit)
        self._requester = partial(Requester, access, credentials)
        guarded = partial(self._requester, may_write=lambda: self.may_write())
        shared_limit = rate_limit()
        prompt_count = min(max_bindings, max(16, max_bindings // 32))
        # A request that hangs keeps its seat in the server's flow control, which by default may leave a
        # scheduler as few as 49. One namespace's shares come to less.
        self._bindings = guarded(
            max_bindings, share=2 * prompt_count, rate_limit=shared_limit, window=Window(prompt_count)
        )
        self._objects = guarded(64, share=16, rate_limit=shared_limit)
        self._notices = guarded(prompt_count, rate_limit=rate_limit())
        self._leases, self._requests = self._requester(2, urgent=True), self._requester(4)
        self._discovery = Discovery(partial(self.request, "GET"))
        self._release, self._gates_stale_at = Release(), -math.inf
        self._events = EventWriter(self._notices, prompt_count)
        self.broken_watches: dict[type[Object], ClusterError] = {}

    @classmethod
    @asynccontextmanager
    async def connect(
        cls,
        kubeconfig: str | os.PathLike[str] | None = None,
        context: str | None = None,
        *,
        in_cluster: bool = False,
        may_write: Callable[[], bool] = lambda: True,
        max_bindings: int = 512,
        qps: float | None = None,
        burst: int = 100,
    ) -> AsyncIterator["KubernetesCluster"]:
        """Load the credentials, or raise `InputError`. The first request opens the first connection.

        With neither `kubeconfig` nor `in_cluster`, it reads the files that kubectl would.
        At most `max_bindings` are in flight, and far fewer while the server answers promptly.
        `qps` and `burst` limit requests, and apart from them, events.
        """
        if in_cluster and (kubeconfig or context):
            raise InputError("in-cluster credentials cannot go with a kubeconfig or a context")
        if max_bindings < 1 or burst < 1 or (qps is not None and qps <= 0):
            raise InputError("max_bindings, qps and burst must be positive")
        access = from_service_account() if in_cluster else from_kubeconfig(kubeconfig, context)
        credentials = Credentials(access)
        await credentials.load()
        self = cls(
            access, credentials, may_write, max_bindings, lambda: RateLimit(qps, burst) if qps else None
        )
        async with self.opened():
            yield self

    def copy(self) -> "KubernetesCluster":
        """Another client with connections and a `may_write` of its own. Use it while it is `opened`."""
        return self._copy()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        try:
            async with self._events.running():
                yield
        finally:
            for requester in (self._bindings, self._objects, self._notices, self._leases, self._requests):
                requester.close()

    async def list(self, kind: type[K], *, fields: str = "") -> Listing[K]:
        """`fields` is a field selector. Each list asks anew which API version has the kind."""
        version = await self._discovery.version_of(kind, afresh=True)
        return await list_all(self._objects, kind, version, fields)

    async def may_serve(self, kinds: Iterable[type[Object]]) -> Sequence[type[Object]]:
        """The kinds, less those whose API versions the server lacks. It takes one request."""
        return await self._discovery.may_serve(kinds)

    async def watch(
        self,
        kind: type[K],
        since: str,
        deliver: Callable[[Sequence[WatchEvent[K]]], Awaitable[None]],
        *,
        fields: str = "",
    ) -> None:
        """An object that stops matching `fields` comes as deleted, as it was while it matched."""
        with closing(self._requester(1)) as requester:
            version = await self._discovery.version_of(kind)
            await watch_all(requester, kind, since, deliver, version, fields, self.broken_watches)

    async def get(self, kind: type[K], key: str) -> K:
        version = await self._discovery.version_of(kind)
        return decode(kind, await self._objects.send("GET", object_path(kind, key, version)), version)

    async def get_document(self, kind: type[Object], key: str) -> Document:
        """The object with all of its fields, such as a pod's command."""
        path = object_path(kind, key, await self._discovery.version_of(kind))
        return parse(Document, await self._objects.send("GET", path))

    async def create(self, obj: Object | Document) -> Object:
        document = to_document(obj) if isinstance(obj, Object) else obj
        if (kind := kind_in(document.get("apiVersion", ""), document.get("kind", ""))) is None:
            raise KindNotServed(f"Hostler does not know the kind {document.get('kind')!r}")
        version = await self._discovery.version_of(kind)
        if (written := document.get("apiVersion", "")) != version and is_rewritten(kind, written):
            version = written  # Only that version has the document's fields.
        elif not is_rewritten(kind, version):
            document = document | {"apiVersion": version}
        path = collection_path(kind, (document.get("metadata") or {}).get("namespace") or "default", version)
        return _written(kind, await self._objects.send("POST", path, document), version)

    async def patch(self, kind: type[K], key: str, changes: Document, *, status: bool = False) -> K:
        version = await self._discovery.version_of(kind)
        path = object_path(kind, key, version) + ("/status" if status else "")
        try:
            answer = await self._objects.send("PATCH", path, changes)
        except Refused as error:
            if not tripped_on_spaces(error, changes):
                raise
            answer = await add_finalizers(self._objects, path, await self.get(kind, key), changes["metadata"])
        return _written(kind, answer, version)

    async def delete(
        self, kind: type[Object], key: str, *, uid: str = "", grace_period_s: int | None = None
    ) -> None:
        options = {"preconditions": {"uid": uid or None}, "gracePeriodSeconds": grace_period_s}
        await self._objects.send(
            "DELETE", object_path(kind, key, await self._discovery.version_of(kind)), options
        )

    async def bind(self, pod: Pod, node_name: str) -> None:
        if fields := pod.metadata.annotations.get(UNREADABLE):
            raise Refused(f"pod {pod.key} has fields that cannot be read: {fields}")
        binding = {"metadata": identity(pod), "target": {"kind": "Node", "name": node_name}}
        try:
            # A pod is bound only once, so the binding can be sent again until an answer is clear.
            await self._bindings.send(
                "POST", object_path(Pod, pod.key) + "/binding", binding, repeatable=True
            )
        except OutcomeUnknown as doubt:
            await self._settle(pod, node_name, doubt)

    async def set_pod_condition(
        self, pod: Pod, condition: Condition, *, nominated_node_name: str | None = None
    ) -> None:
        read = partial(self.get, Pod, pod.key)
        await set_condition(self._objects, pod, condition, nominated_node_name, read)

    def notify(self, notice: Notice) -> None:
        self._events.record(notice)

    async def flush_events(self) -> None:
        """Give queued events a moment to be written, as closing does. Call it before `may_write` ends."""
        await self._events.flush()

    @asynccontextmanager
    async def writes_held(self) -> AsyncIterator[None]:
        """Entering waits until no write but an event's is on its way. Others wait until the block ends."""
        async with self._bindings.held(), self._objects.held():
            yield

    @property
    def dropped_event_count(self) -> int:
        return self._events.dropped_count

    async def request(self, method: str, path: str, body: Document | None = None) -> Document:
        """Any other JSON request, such as a TokenReview. A standby needs those, so it is not guarded."""
        return await _request(self._requests, method, path, body)

    async def server_version(self) -> ServerVersion:
        info = await self.request("GET", "/version")
        major, minor = (
            int(re.sub(r"\D", "", info.get(f"emulation{part.title()}") or info.get(part, "")) or 0)
            for part in ("major", "minor")
        )
        return ServerVersion(major, minor, info.get("gitVersion", ""))

    async def is_starting(self) -> bool:
        try:
            await self._requests.send("GET", "/readyz")
        except ClusterError as error:
            return isinstance(error, Forbidden | Unavailable)
        return False

    async def feature_gates(self) -> dict[str, bool]:
        """Which are on. The server tells only those who may get its ``/metrics``."""
        metrics = await self._requests.send("GET", "/metrics")
        return {name.decode(): value == b"1" for name, value in _GATE.findall(metrics)}

    async def release(self) -> Release:
        """The version that the server behaves as, and its unusual gates if it shows them.

        Its metrics are large, so the gates of an unchanged version are read only now and then.
        """
        try:
            major, minor, build = await self.server_version()
        except (Forbidden, KindNotServed):
            return Release()
        built = re.match(rf"v({major}\.{minor}\.\d{{1,4}})\b", build)
        version = built[1] if built else f"{major}.{minor}" if major else ""
        if version != self._release.version or anyio.current_time() >= self._gates_stale_at:
            try:
                self._release = Release.of(version, await self.feature_gates())
            except (Refused, NotFound, KindNotServed):
                self._release = Release(version)
            except Unavailable:
                return Release(version, self._release.gates)
            self._gates_stale_at = anyio.current_time() + _GATES_KEPT_S
        return self._release

    async def current_version(self, kind: type[Object]) -> str:
        """A resource version that is at or after every change made so far to objects of the kind."""
        path = collection_path(kind, "", await self._discovery.version_of(kind))
        page = await self.request("GET", f"{path}?limit=1")
        return str(page["metadata"]["resourceVersion"])

    def election(self, name: str, namespace: str = "kube-system", **settings: Any) -> Election:
        """A candidate for the Lease, with connections of its own. `settings` are those of `Election`."""
        return Election(partial(_request, self._leases), name, namespace, **settings)

    async def _settle(self, pod: Pod, node_name: str, doubt: OutcomeUnknown) -> None:
        """Return if the binding took effect. A pod that is still pending proves nothing: it yet may."""
        try:
            current = await self.get(Pod, pod.key)
        except NotFound:
            raise
        except ClusterError:
            raise doubt from None
        if pod.metadata.uid not in ("", current.metadata.uid):
            raise Conflict(f"pod {pod.key} has been replaced by another of its name")
        if not current.spec.node_name:
            raise doubt
        if current.spec.node_name != node_name:
            raise Conflict(f'pod {pod.name} is already assigned to node "{current.spec.node_name}"')


async def _request(requester: Requester, method: str, path: str, body: Document | None) -> Document:
    return parse(Document, await requester.send(method, path, body))


def _written(kind: type[K], answer: bytes, api_version: str) -> K:
    try:
        return decode(kind, answer, api_version)
    except Unavailable as garbled:
        raise OutcomeUnknown(str(garbled)) from None
