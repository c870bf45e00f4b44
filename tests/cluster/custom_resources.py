"""The kinds of Kueue, Volcano, KAI and scheduler-plugins, as CRDs that take any field and default none."""

from hostler.objects import KINDS
from tests.cluster.control_plane import ApiError, wait_until

PEER_KINDS = [
    kind for kind in KINDS.values() if "." in kind.api_version and ".k8s.io/" not in kind.api_version
]
_UNAPPROVED = {"api-approved.kubernetes.io": "unapproved"}  # A group under k8s.io must say so.
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class CustomResources:
    def __init__(self, plane):
        self._plane, self._paths = plane, {}

    def install(self, *kinds, api_version=None):
        """Serve each kind in its own API version, or in this one."""
        for kind in kinds:
            group, version = (api_version or kind.api_version).split("/")
            schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
            spec = {
                "group": group,
                "names": {"kind": kind.kind, "plural": kind.plural},
                "scope": "Namespaced" if kind.namespaced else "Cluster",
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            }
            name = f"{kind.plural}.{group}"
            self._plane.request(
                "POST", _CRDS, {"metadata": {"name": name, "annotations": _UNAPPROVED}, "spec": spec}
            )
            self._paths[name] = f"/apis/{group}/{version}"
        wait_until(lambda: all(map(self._is_served, self._paths)))

    def remove_all(self):
        for name in self._paths:
            self._plane.request("DELETE", f"{_CRDS}/{name}")
        wait_until(lambda: not any(map(self._is_served, self._paths)))
        wait_until(lambda: not self._plane.request("GET", _CRDS)["items"])

    def _is_served(self, name):
        try:
            resources = self._plane.request("GET", self._paths[name])["resources"]
        except ApiError:
            return False
        return any(each["name"] == name.partition(".")[0] for each in resources)
