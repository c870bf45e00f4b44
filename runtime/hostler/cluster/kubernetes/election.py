"""Leader election on a Lease, by client-go's rules, so that kube-scheduler can be one of the candidates.

Every write names the resource version that it read, so of two candidates only one succeeds. No clock is
compared with another machine's. A standby takes over once it has seen the Lease stand still for its whole
duration, counted from after a read. The leader gives up at the shorter renew deadline, counted from
before a write. So the leader has stopped before anyone else starts.
"""

import math
import random
import socket
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
import structlog

from hostler.cluster.errors import ClusterError, Conflict, NotFound, Refused
from hostler.cluster.kubernetes.paths import segment
from hostler.cluster.kubernetes.status import RefusedByWebhook
from hostler.cluster.kubernetes.timestamps import timestamp
from hostler.errors import InputError
from hostler.objects import Document

_log = structlog.get_logger()

Request = Callable[[str, str, Document | None], Awaitable[Document]]


class Election:
    """One candidate: `acquire`, then `keep` in a task beside the work, then `release`.

    `leader` is the holder as last seen, or "".
    """

    def __init__(
        self,
        request: Request,
        name: str,
        namespace: str = "kube-system",
        *,
        identity: str = "",
        duration_s: int = 15,
        renew_deadline_s: float = 10.0,
        retry_s: float = 2.0,
    ) -> None:
        if not 0 < retry_s < renew_deadline_s < duration_s:
            raise InputError("leader election needs 0 < retry period < renew deadline < lease duration")
        self.identity = identity or f"{socket.gethostname()}_{uuid.uuid4()}"
        self._request, self._name = request, name
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{segment(namespace)}/leases"
        self._path = f"{self._leases}/{segment(name)}"
        self._duration_s, self._renew_deadline_s, self._retry_s = duration_s, renew_deadline_s, retry_s
        self._metadata: Document | None = None  # None while there is no Lease
        self._spec: Document = {}
        self._changed_at = self._deadline = -math.inf

    @property
    def leader(self) -> str:
        return str(self._spec.get("holderIdentity") or "")

    def holds(self) -> bool:
        """Whether we may act as the leader at this instant, even if `keep` has had no turn for a while."""
        return anyio.current_time() < self._deadline

    async def acquire(self) -> None:
        """Wait to become the leader. Raises `Refused` if the first attempt shows that we never could."""
        first = True
        while True:
            started_at = anyio.current_time()
            try:
                with anyio.move_on_after(self._renew_deadline_s / 2):
                    await self._read()
                    if self._is_free():
                        await self._claim()
                        self._deadline = started_at + self._renew_deadline_s
                        _log.info("became the leader", lease=self._name, identity=self.identity)
                        return
            except Conflict:
                pass  # another candidate was quicker
            except ClusterError as error:
                if (
                    first
                    and isinstance(error, Refused | NotFound)
                    and not isinstance(error, RefusedByWebhook)
                ):
                    raise Refused(f"cannot use the Lease {self._name!r}: {error}") from None
                _log.warning("cannot reach the Lease", lease=self._name, error=str(error))
            first = False
            await anyio.sleep(self._retry_s * random.uniform(1, 1.5))

    async def keep(self) -> None:
        """Renew the Lease, and return when we no longer hold it."""
        while self.holds():
            with anyio.CancelScope(deadline=self._deadline):
                await anyio.sleep(self._retry_s)
                # A connection that hangs must leave time to try another.
                with anyio.move_on_after(self._renew_deadline_s / 3):
                    await self._renew()
        _log.info("no longer the leader", lease=self._name, identity=self.identity)

    async def release(self) -> None:
        """Stop leading, and let a standby start at once. Call it only when our writes have ended.

        It works while cancelled, and never fails: at worst the Lease runs out.
        """
        self._deadline = -math.inf
        with anyio.move_on_after(self._renew_deadline_s / 2, shield=True):
            try:
                while self._spec:
                    await self._read()
                    if self.leader != self.identity:
                        return
                    with suppress(Conflict):  # with a renewal of ours that was still on its way
                        await self._write(holderIdentity="", leaseDurationSeconds=1)
                        return
            except ClusterError as error:
                _log.warning("cannot release the Lease", lease=self._name, error=str(error))

    async def _renew(self) -> None:
        started_at = anyio.current_time()
        try:
            await self._read()
            if self.leader != self.identity:
                self._deadline = -math.inf
            elif self.holds():
                await self._claim()
                if self.holds():  # neither lapsed nor released meanwhile
                    self._deadline = started_at + self._renew_deadline_s
        except ClusterError as error:
            _log.warning("cannot renew the Lease", lease=self._name, error=str(error))

    def _is_free(self) -> bool:
        expires_at: float = self._changed_at + self._spec.get("leaseDurationSeconds", 0)
        return self.leader in ("", self.identity) or anyio.current_time() >= expires_at

    async def _read(self) -> None:
        try:
            self._observe(await self._request("GET", self._path, None))
        except NotFound:
            # The spec stays: whoever held a deleted Lease does not know yet, and has the rest of its time.
            self._metadata = None

    async def _claim(self) -> None:
        changes: Document = {"holderIdentity": self.identity, "leaseDurationSeconds": self._duration_s}
        if self.leader != self.identity:
            transitions = self._spec.get("leaseTransitions", 0) + 1 if self._spec else 0
            changes |= {"acquireTime": timestamp(), "leaseTransitions": transitions}
        await self._write(**changes)

    async def _write(self, **changes: object) -> None:
        spec = {**self._spec, "renewTime": timestamp(), **changes}
        lease = {"metadata": self._metadata or {"name": self._name}, "spec": spec}
        method, path = ("PUT", self._path) if self._metadata else ("POST", self._leases)
        self._observe(await self._request(method, path, lease))

    def _observe(self, lease: Document) -> None:
        self._metadata, spec = lease["metadata"], lease.get("spec") or {}
        if spec != self._spec:
            self._spec, self._changed_at = spec, anyio.current_time()
