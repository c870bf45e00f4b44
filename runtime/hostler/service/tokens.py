"""Bearer token authentication. Each `review` says whether it is known, and whether it may do this."""

import hashlib
import hmac
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio
import structlog
from starlette.exceptions import HTTPException

from hostler.cluster.errors import ClusterError
from hostler.errors import InputError
from hostler.objects import Document

_log = structlog.get_logger()

_REMEMBER_S = 10.0
_MAX_REMEMBERED = 1024


class TokenFile:
    """One token a line, each good for everything. The file is read for each request, so edits count at once.

    Raises `InputError` if it has none to begin with.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            if not self._tokens():
                raise InputError(f"{path}: there is no token in it")
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None

    async def review(self, token: str, method: str, path: str) -> tuple[bool, bool]:
        try:
            known = any(hmac.compare_digest(token.encode("latin-1"), each) for each in self._tokens())
        except OSError as error:
            _log.warning("cannot read the token file", path=str(self._path), error=error.strerror)
            known = False
        return known, known

    def _tokens(self) -> list[bytes]:
        lines = map(bytes.strip, self._path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines())
        return [line for line in lines if line and not line.startswith(b"#")]


class Reviews:
    """Asks the cluster, and remembers its answers briefly.

    The URL that it asks about starts with ``/hostler``, because Kubernetes lets every user get ``/api/*``.
    """

    def __init__(self, request: Callable[[str, str, Document], Awaitable[Document]]) -> None:
        self._request = request
        self._answers: dict[bytes, tuple[float, tuple[bool, bool]]] = {}

    async def review(self, token: str, method: str, path: str) -> tuple[bool, bool]:
        key, now = hashlib.sha256(repr((token, method, path)).encode()).digest(), anyio.current_time()
        if (remembered := self._answers.get(key)) and now < remembered[0]:
            return remembered[1]
        try:
            answer = await self._ask(token, method, path)
        except ClusterError as error:
            # The server's words may quote the token.
            _log.warning("cannot have a token reviewed", error=type(error).__name__)
            raise HTTPException(503, "the cluster could not review the token") from None
        if len(self._answers) >= _MAX_REMEMBERED:
            self._answers.clear()
        self._answers[key] = now + _REMEMBER_S, answer
        return answer

    async def _ask(self, token: str, method: str, path: str) -> tuple[bool, bool]:
        identity = await self._status("authentication.k8s.io/v1/tokenreviews", {"token": token})
        if identity.get("authenticated") is not True:
            return False, False
        user = identity.get("user", {})
        question = {
            "user": user.get("username"),
            **{field: user.get(field) for field in ("uid", "groups", "extra")},
            "nonResourceAttributes": {"path": f"/hostler{path}", "verb": method.lower()},
        }
        access = await self._status("authorization.k8s.io/v1/subjectaccessreviews", question)
        return True, access.get("allowed") is True

    async def _status(self, resource: str, spec: Document) -> Document:
        status: Document = (await self._request("POST", f"/apis/{resource}", {"spec": spec})).get(
            "status", {}
        )
        return status
