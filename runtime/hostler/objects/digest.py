"""A short digest of the parts of a pod template that objects leave out, such as ``env`` and probes.

It tells one revision of a workload from the next, without keeping what may be secret. Fields that have the
API server's default value do not count, so a typed template and its stored form have the same digest.
"""

import hashlib
from functools import cache
from typing import Any

import msgspec

from hostler.objects.meta import Document
from hostler.objects.pod import Container, PodSpec

_SERVER_DEFAULTS: dict[str, object] = {
    "apiVersion": "v1",
    "defaultMode": 0o644,
    "divisor": "0",
    "dnsPolicy": "ClusterFirst",
    "expirationSeconds": 3600,
    "failureThreshold": 3,
    "path": "/",
    "periodSeconds": 10,
    "restartPolicy": "Always",
    "scheme": "HTTP",
    "successThreshold": 1,
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "timeoutSeconds": 1,
}
_OMITTED_IF_ZERO = frozenset(("hostIPC", "hostPID", "initialDelaySeconds", "readOnly", "stdin", "tty"))
_OTHER_VOLUME_SOURCES = ("configMap", "csi", "downwardAPI", "image", "nfs", "projected", "secret")
_DIGESTED_ANYWAY = frozenset(("hostUsers", "restartPolicyRules"))
"""Objects keep these, or part of them. Saved snapshots have digests that count them."""


def template_digest(spec: Document) -> str:
    """For a template's ``spec`` that decodes as a `PodSpec`. It is empty if nothing is left out."""
    rest = _without(spec, PodSpec)
    if alias := rest.pop("serviceAccount", None):
        rest.setdefault("serviceAccountName", alias)
    for field in "containers", "initContainers":
        rest[field] = [_container(each) for each in spec.get(field) or () if each]
    volumes = filter(None, spec.get("volumes") or ())
    rest["volumes"] = [{source: each.get(source) for source in _OTHER_VOLUME_SOURCES} for each in volumes]
    if (significant := _significant(rest)) is None:
        return ""
    return hashlib.blake2s(msgspec.json.encode(significant, order="sorted"), digest_size=5).hexdigest()


def _container(container: Document) -> Document:
    rest = _without(container, Container)
    name, _, digest = (container.get("image") or "").rpartition("/")[2].partition("@")
    is_latest = name.endswith(":latest") or not (":" in name or digest)
    if rest.get("imagePullPolicy") == ("Always" if is_latest else "IfNotPresent"):
        del rest["imagePullPolicy"]
    return rest


def _without(data: Document, record: type) -> Document:
    return {field: value for field, value in data.items() if field not in _fields_of(record)}


@cache
def _fields_of(record: type) -> frozenset[str]:
    return frozenset(field.encode_name for field in msgspec.structs.fields(record)) - _DIGESTED_ANYWAY


def _significant(data: Any) -> Any:
    """The data without what is empty or has its default value. None if that leaves nothing."""
    if isinstance(data, dict):
        fields = (
            (field, _significant(value))
            for field, value in data.items()
            if value != _SERVER_DEFAULTS.get(field) and (value or field not in _OMITTED_IF_ZERO)
        )
        return {field: value for field, value in fields if value is not None} or None
    if isinstance(data, list):
        items = [_significant(item) for item in data]
        return items if any(item is not None for item in items) else None
    return None if data == "" else data
