"""Whether the server has an optional kind, and in which version of its API."""

from collections.abc import Awaitable, Callable

from hostler.cluster.errors import KindNotServed, NotFound, Refused
from hostler.cluster.follow import is_optional
from hostler.manifests.versions import group_of
from hostler.objects import Document, Object

_READABLE = {"resource.k8s.io": ("v1", "v1beta2", "v1beta1", "v1alpha3")}
"""The versions of a group that Hostler can read, best first. Other groups have one."""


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

    async def _find(self, kind: type[Object]) -> str:
        group = group_of(kind.api_version)
        for api_version in [f"{group}/{each}" for each in _READABLE.get(group, ())] or [kind.api_version]:
            try:
                offered = await self._get(f"/apis/{api_version}")
            except (KindNotServed, NotFound):
                continue
            except Refused:
                return kind.api_version
            if any(each.get("name") == kind.plural for each in offered.get("resources") or ()):
                return api_version
        raise KindNotServed(f"the cluster does not serve {kind.plural}.{group}")
