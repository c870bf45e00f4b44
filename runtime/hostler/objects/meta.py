"""What all Kubernetes objects have in common.

Objects hold only the fields that scheduling reads, and never change: make a new one with
``msgspec.structs.replace``. That includes the dicts inside them, which replicas share.
"""

from typing import Any, ClassVar

import msgspec


class Record(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, repr_omit_defaults=True):
    """A part of an object, with camelCase names on the wire."""


class OwnerReference(Record, frozen=True, gc=False):
    kind: str
    name: str
    api_version: str = ""
    uid: str = ""
    controller: bool = False
    block_owner_deletion: bool = False


class ObjectMeta(Record, frozen=True, gc=False):
    """Times are RFC 3339 strings in UTC, which sort as the times do. An absent one is empty."""

    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str = ""
    deletion_timestamp: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()

    @property
    def controller(self) -> OwnerReference | None:
        """The owner that manages the object."""
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class Condition(Record, frozen=True, gc=False):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: str = ""


class Object(Record, frozen=True):
    """A top-level object. Its `kind` is the name of its class, unless several API groups share that kind.

    Its fields are those of `api_version`. A server that lacks that one is asked for the `other_versions`.
    """

    api_version: ClassVar[str] = "v1"
    other_versions: ClassVar[tuple[str, ...]] = ()
    kind: ClassVar[str]
    plural: ClassVar[str]
    namespaced: ClassVar[bool] = True

    metadata: ObjectMeta = ObjectMeta()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "kind" not in vars(cls):
            cls.kind = cls.__name__

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def key(self) -> str:
        """``namespace/name``, or the name alone for kinds that have no namespace."""
        meta = self.metadata
        return f"{meta.namespace or 'default'}/{meta.name}" if self.namespaced else meta.name

    def sibling_key(self, name: str) -> str:
        """The key of the object with this name in the same namespace."""
        return f"{self.metadata.namespace or 'default'}/{name}"


Document = dict[str, Any]
"""An object, or a part of one, as plain JSON data with every field it came with."""
