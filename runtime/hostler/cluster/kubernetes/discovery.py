"""Whether the server has an optional kind, and in which version of its API."""

from collections.abc import Awaitable, Callable, Iterable

from hostler.cluster.errors import ClusterError, KindNotServed, NotFound, Refused
from hostler.cluster.follow import is_optional
from hostler.manifests.versions import group_of, versions_of
from hostler.objects import Document, Object


class Discovery:
    """Anybody may ask it, so a missing API is not mistaken for a missing right."""

    def __init__(self, get: Callable[[str], Awaitable[Document]]) -> None:
        self._get, self._found = get, dict[type[Object], str]()

    async def version_of(self, kind: type[Object], *, afresh: bool = False) -> str:
        """As in ``apiVersion``. Raises `KindNotServed`."""
        if not is_optional(kind):
            return kind.api_version
        if afresh or kind not in self._found:
            self._found[kind] = await self._find(kind)
        return self._found[kind]

    async def may_serve(self, kinds: Iterable[type[Object]]) -> list[type[Object]]:
        try:
            groups = (await self._get("/apis")).get("groups") or ()
        except ClusterError:
            return list(kinds)
        served = {version.get("groupVersion") for group in groups for version in group.get("versions") or ()}
        return [kind for kind in kinds if not is_optional(kind) or not served.isdisjoint(versions_of(kind))]

    async def _find(self, kind: type[Object]) -> str:
        for api_version in versions_of(kind):
            try:
                offered = await self._get(f"/apis/{api_version}")
            except (KindNotServed, NotFound):
                continue
            except Refused:
                return kind.api_version
            if any(each.get("name") == kind.plural for each in offered.get("resources") or ()):
                return api_version
        raise KindNotServed(f"the cluster does not serve {kind.plural}.{group_of(kind.api_version)}")
