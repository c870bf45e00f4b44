"""JSON merge patches (RFC 7386), with the limits that an API server puts on them."""

from typing import Any

import msgspec
from msgspec.structs import replace

from hostler.cluster.errors import Conflict, Refused
from hostler.cluster.protocol import K
from hostler.objects import Document, Pod, from_data, to_data

_SERVER_OWNED = ("uid", "resource_version", "generation", "creation_timestamp", "deletion_timestamp")


def patched(old: K, changes: Document, *, status: bool) -> K:
    """The object after a patch to its status, or to all but its status. Raises `Conflict` or `Refused`."""
    in_scope = {field: value for field, value in changes.items() if (field == "status") == status}
    document = to_data(old)
    if _at(in_scope, "spec", "template", "spec").get("containers"):
        # The digest stood mostly for the old containers.
        _at(document, "spec", "template").pop("hostlerDigest", None)
    try:
        new = from_data(type(old), _merged(document, to_data(in_scope)))
    except msgspec.ValidationError as error:
        raise Refused(f"{type(old).__name__} {old.key} is invalid: {error}") from None
    expected = changes.get("metadata") or {}
    for field, actual in (("uid", old.metadata.uid), ("resourceVersion", old.metadata.resource_version)):
        if expected.get(field) and expected[field] != actual:
            raise Conflict(f"the {field} of {old.key} is {actual}, not {expected[field]}")
    if problem := _forbidden_change(old, new):
        raise Refused(f"{type(old).__name__} {old.key} is invalid: {problem}")
    kept = {field: getattr(old.metadata, field) for field in _SERVER_OWNED}
    if getattr(old, "spec", None) != getattr(new, "spec", None):
        kept["generation"] += 1
    return replace(new, metadata=replace(new.metadata, **kept))


def _at(data: Any, *path: str) -> Document:
    for field in path:
        data = data.get(field) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _merged(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for field, value in patch.items():
        if value is None:
            result.pop(field, None)
        else:
            result[field] = _merged(result.get(field), value)
    return result


def _forbidden_change(old: K, new: K) -> str:
    if new.key != old.key:
        return "metadata.name and metadata.namespace cannot change"
    if isinstance(old, Pod) and isinstance(new, Pod):
        if new.spec.node_name != old.spec.node_name:
            return "spec.nodeName is set only by a binding"
        if not set(new.spec.scheduling_gates) <= set(old.spec.scheduling_gates):
            return "spec.schedulingGates can only be removed"
    return ""
