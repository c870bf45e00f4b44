"""Dumped replicas made to share the parts in which they agree, which is most of their memory."""

from typing import Any, TypeVar

from msgspec.structs import replace

from hostler.objects import Pod, to_json

T = TypeVar("T")

_MAX_REMEMBERED_PARTS = 65536


class SharedParts:
    def __init__(self) -> None:
        self._parts: dict[object, Any] = {}

    def compact(self, pod: Pod) -> Pod:
        """An equal pod."""
        if len(self._parts) >= _MAX_REMEMBERED_PARTS:
            self._parts.clear()
        own, spec, status = pod.metadata, pod.spec, pod.status
        common = replace(own, name="", uid="", resource_version="", creation_timestamp="")
        metadata = replace(
            self._first(common),
            name=own.name,
            uid=own.uid,
            resource_version=own.resource_version,
            creation_timestamp=own.creation_timestamp,
        )
        # Each pod's token volume has a name of its own.
        spec = replace(
            self._first(replace(spec, node_name="", volumes=())),
            node_name=self._parts.setdefault(spec.node_name, spec.node_name),
            volumes=tuple(map(self._first, spec.volumes)),
        )
        status = replace(
            self._first(replace(status, conditions=(), start_time="")),
            conditions=tuple(map(self._parts.setdefault, status.conditions, status.conditions)),
            start_time=status.start_time,
        )
        return Pod(metadata, spec, status)

    def _first(self, part: T) -> T:
        first: T = self._parts.setdefault((type(part), to_json(part)), part)
        return first
