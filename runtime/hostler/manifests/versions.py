"""Which kind a document is, and older API versions rewritten as today's."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from hostler.errors import did_you_mean
from hostler.manifests.problems import FieldError
from hostler.objects import KINDS, Document, Object

_FORMER_GROUPS = {"extensions": "apps"}
_UNREADABLE_VERSIONS = ("resource.k8s.io/v1alpha1", "resource.k8s.io/v1alpha2")


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def versions_of(kind: type[Object]) -> tuple[str, ...]:
    """Those to ask a server for, in order."""
    return kind.api_version, *kind.other_versions


_BY_GROUP = {(group_of(version), kind.kind): kind for kind in KINDS.values() for version in versions_of(kind)}
KIND_NAMES = tuple(dict.fromkeys(kind.kind for kind in KINDS.values()))
"""As manifests spell them."""


def kind_in(api_version: str, name: str) -> type[Object] | None:
    """The class for a document's ``apiVersion`` and ``kind``, if there is one."""
    if not api_version:
        return KINDS.get(name)
    group = group_of(api_version)
    return _BY_GROUP.get((_FORMER_GROUPS.get(group, group), name))


@lru_cache(maxsize=256)
def kind_of(api_version: str, name: str) -> type[Object] | None:
    """None for a kind that Hostler does not read, such as another group's Service. Refuses a likely slip."""
    kind, is_custom = kind_in(api_version, name), "." in group_of(api_version)
    if not name:
        raise FieldError("kind", "missing; a Kubernetes object needs one, such as Pod or Deployment")
    if name not in KIND_NAMES:
        miscased = not is_custom and name.lower() in map(str.lower, KIND_NAMES)
        if miscased or not (name.isascii() and name.replace("-", "").isalnum()):
            raise FieldError("kind", f"{name!r} is not valid{did_you_mean(name, KIND_NAMES)}")
    elif kind is None and api_version and not is_custom:
        homes = " or ".join(each.api_version for each in KINDS.values() if each.kind == name)
        raise FieldError("apiVersion", f"a {name} is in {homes}, not {api_version!r}")
    if kind is not None and api_version in _UNREADABLE_VERSIONS:
        raise FieldError("apiVersion", f"{api_version} cannot be converted; write it as {kind.api_version}")
    return kind


def is_rewritten(kind: type[Object], api_version: str) -> bool:
    """Whether that version's fields differ from the class's."""
    return (api_version, kind.kind) in _UPGRADES


def upgrade(document: Document, kind: type[Object], api_version: str) -> Document:
    """Rewrite a document in place. What is malformed is left to the decoder."""
    if (rewrite := _UPGRADES.get((api_version, kind.kind))) and isinstance(
        spec := document.get("spec"), dict
    ):
        rewrite(spec)
    return document


def _budget(spec: Document) -> None:
    """An empty selector took no pod then, and takes every pod now."""
    if isinstance(selector := spec.get("selector"), dict) and not any(selector.values()):
        del spec["selector"]


def _slice(spec: Document) -> None:
    for device in _mappings(spec, "devices"):
        if isinstance(basic := device.pop("basic", None), dict):
            device.update(basic)
        if isinstance(capacity := device.get("capacity"), dict):
            capacity.update({k: {"value": v} for k, v in capacity.items() if not isinstance(v, dict)})


def _claim(spec: Document) -> None:
    for request in _mappings(spec.get("spec", spec), "devices", "requests"):
        if not request.get("firstAvailable") and "exactly" not in request:
            request["exactly"] = {key: request.pop(key) for key in list(request) if key != "name"}


def _cluster_queue(spec: Document) -> None:
    if "cohort" in spec:
        spec["cohortName"] = spec.pop("cohort")
    if isinstance(spec.get("admissionChecks"), list) and (names := spec.pop("admissionChecks")):
        spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": name} for name in names]}
    if isinstance(search := spec.get("flavorFungibility"), dict):
        search.update(
            {when: "MayStopSearch" for when, then in search.items() if then in ("Borrow", "Preempt")}
        )


def _cohort(spec: Document) -> None:
    if "parent" in spec:
        spec["parentName"] = spec.pop("parent")


def _pod_group(spec: Document) -> None:
    if (mode := spec.get("disruptionMode")) in ("Pod", "PodGroup"):
        spec["disruptionMode"] = {"single" if mode == "Pod" else "all": {}}


_UPGRADES: dict[tuple[str, str], Callable[[Document], None]] = {
    ("policy/v1beta1", "PodDisruptionBudget"): _budget,
    **{
        (f"resource.k8s.io/{version}", kind): _slice if kind == "ResourceSlice" else _claim
        for version in ("v1alpha3", "v1beta1")
        for kind in ("ResourceSlice", "ResourceClaim", "ResourceClaimTemplate")
    },
    ("kueue.x-k8s.io/v1beta1", "ClusterQueue"): _cluster_queue,
    ("kueue.x-k8s.io/v1alpha1", "Cohort"): _cohort,
    ("scheduling.k8s.io/v1alpha2", "PodGroup"): _pod_group,
}


def _mappings(data: Any, *path: str) -> list[Document]:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return [item for item in data if isinstance(item, dict)] if isinstance(data, list) else []
