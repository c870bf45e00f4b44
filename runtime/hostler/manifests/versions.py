"""Which kind a document is, and older API versions rewritten as today's."""

from functools import lru_cache
from typing import Any

from hostler.errors import did_you_mean
from hostler.manifests.problems import FieldError
from hostler.objects import KINDS, Document, Object

_FORMER_GROUPS = {"extensions": "apps", "scheduling.sigs.k8s.io": "scheduling.x-k8s.io"}
_FLAT_DEVICE_VERSIONS = ("resource.k8s.io/v1alpha3", "resource.k8s.io/v1beta1")
_UNREADABLE_VERSIONS = ("resource.k8s.io/v1alpha1", "resource.k8s.io/v1alpha2")
REWRITTEN_VERSIONS = frozenset((*_FLAT_DEVICE_VERSIONS, "policy/v1beta1"))


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


@lru_cache(maxsize=256)
def kind_of(api_version: str, name: str) -> type[Object] | None:
    """None for a kind that Hostler does not read, such as another group's Service."""
    kind = KINDS.get(name)
    group = group_of(api_version)
    if kind is None:
        if not name:
            raise FieldError("kind", "missing; a Kubernetes object needs one, such as Pod or Deployment")
        miscased = "." not in group and name.lower() in map(str.lower, KINDS)
        if miscased or not (name.isascii() and name.replace("-", "").isalnum()):
            raise FieldError("kind", f"{name!r} is not valid{did_you_mean(name, KINDS)}")
    if kind is None or not api_version:
        return kind
    if api_version in _UNREADABLE_VERSIONS:
        raise FieldError("apiVersion", f"{api_version} cannot be converted; write it as {kind.api_version}")
    if _FORMER_GROUPS.get(group, group) == group_of(kind.api_version):
        return kind
    if "." in group:
        return None
    raise FieldError("apiVersion", f"a {name} is in {kind.api_version}, not {api_version!r}")


def upgrade(document: Document, kind: str) -> None:
    """Rewrite a document of the REWRITTEN_VERSIONS in place. What is malformed is left to the decoder."""
    spec = document.get("spec")
    if not isinstance(spec, dict):
        return
    if kind == "PodDisruptionBudget":
        # An empty selector took no pod then, and takes every pod now.
        if isinstance(selector := spec.get("selector"), dict) and not any(selector.values()):
            del spec["selector"]
    elif kind == "ResourceSlice":
        for device in _mappings(spec, "devices"):
            if isinstance(basic := device.pop("basic", None), dict):
                device.update(basic)
            if isinstance(capacity := device.get("capacity"), dict):
                capacity.update({k: {"value": v} for k, v in capacity.items() if not isinstance(v, dict)})
    else:
        for request in _mappings(spec.get("spec", spec), "devices", "requests"):
            if not request.get("firstAvailable") and "exactly" not in request:
                request["exactly"] = {key: request.pop(key) for key in list(request) if key != "name"}


def _mappings(data: Any, *path: str) -> list[Document]:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return [item for item in data if isinstance(item, dict)] if isinstance(data, list) else []
