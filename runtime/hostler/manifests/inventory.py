"""The objects that exist so far, by name and by controller."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any, TypeVar

from hostler.manifests.templates import generated_name
from hostler.objects import Object, Pod

AnyObject = TypeVar("AnyObject", bound=Object)


class Inventory:
    """Owners are matched by name, so a typed workload finds the pods of its dumped self."""

    def __init__(self, objects: Iterable[Object]) -> None:
        self._by_kind: defaultdict[type, dict[str, Any]] = defaultdict(dict)
        self._names_tried: defaultdict[tuple[str, str], int] = defaultdict(int)
        for obj in objects:
            self.add(obj)

    def add(self, obj: Object) -> None:
        self._by_kind[type(obj)][obj.key] = obj

    def of(self, kind: type[AnyObject]) -> dict[str, AnyObject]:
        """By key."""
        return self._by_kind[kind]

    def free_name(self, kind: type[Object], namespace: str, prefix: str) -> str:
        """A generated name that nothing has, and that no earlier call gave."""
        while True:
            self._names_tried[namespace, prefix] += 1
            name = generated_name(prefix, str(self._names_tried[namespace, prefix]))
            key = f"{namespace}/{name}" if kind.namespaced else name
            if key not in self._by_kind[kind]:
                return name

    def owned(self, kind: type[AnyObject], owner: Object) -> list[AnyObject]:
        """What `owner` controlled when this was first asked; objects made since have new owners."""
        return self._owned.get((kind, type(owner).__name__, owner.key), [])

    def orphans(self, namespace: str) -> list[Pod]:
        return self._owned.get((Pod, "", namespace), [])

    @cached_property
    def _owned(self) -> dict[tuple[type, str, str], list[Any]]:
        owned = defaultdict(list)
        for kind, objects in self._by_kind.items():
            for obj in objects.values():
                namespace, owner = obj.metadata.namespace or "default", obj.metadata.controller
                if owner is None:
                    owned[kind, "", namespace].append(obj)
                    continue
                owned[kind, owner.kind, f"{namespace}/{owner.name}"].append(obj)
                # A dump may lack the ReplicaSet, but its name is the Deployment's and the pod's hash.
                deployment, _, suffix = owner.name.rpartition("-")
                if owner.kind == "ReplicaSet" and suffix == obj.metadata.labels.get("pod-template-hash"):
                    owned[kind, "Deployment", f"{namespace}/{deployment}"].append(obj)
        return owned
