"""Which version of an API the server has a kind in. Only the device API differs between releases."""

from collections.abc import Awaitable, Callable

from hostler.cluster.errors import KindNotServed, NotFound, Refused
from hostler.manifests.versions import group_of
from hostler.objects import Document, Object

_READABLE = {"resource.k8s.io": ("v1", "v1beta2", "v1beta1", "v1alpha3")}
"""The versions of a group that Hostler can read, best first."""


class Discovery:
    def __init__(self, get: Callable[[str], Awaitable[Document]]) -> None:
        self._get, self._found = get, dict[type[Object], str]()

    async def version_of(self, kind: type[Object], *, afresh: bool = False) -> str:
        """As in ``apiVersion``. If the server offers the kind in none, it is the kind's own."""
        group = group_of(kind.api_version)
        if group not in _READABLE:
            return kind.api_version
        if afresh or kind not in self._found:
            for version in _READABLE[group]:
                if kind.plural in await self._plurals(f"{group}/{version}"):
                    self._found[kind] = f"{group}/{version}"
                    break
            else:
                self._found.pop(kind, None)
        return self._found.get(kind, kind.api_version)

    async def _plurals(self, api_version: str) -> list[str]:
        try:
            offered = await self._get(f"/apis/{api_version}")
        except (KindNotServed, NotFound, Refused):
            return []
        return [each.get("name") for each in offered.get("resources") or ()]
