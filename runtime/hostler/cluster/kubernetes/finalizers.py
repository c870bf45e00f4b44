"""Adding finalizers to an object that cannot be written as JSON.

The API server keeps opaque JSON, such as a ResourceClaim's driver parameters, byte for byte, but strips its
spaces whenever it handles the object as JSON. If it came with spaces and is immutable, every patch is
refused. Protocol buffers keep the bytes, and need no schema here: a field that is appended to a message
merges into it.
"""

from hostler.cluster.errors import ClusterError, Conflict, Refused
from hostler.cluster.kubernetes.requests import Requester
from hostler.objects import Document, Object

_MAGIC = b"k8s\0"
_TYPE, _OBJECT = 1, 2  # in the envelope
_METADATA = 1
_UID, _VERSION, _FINALIZER = 5, 6, 14


def tripped_on_spaces(error: ClusterError, changes: Document) -> bool:
    """Whether a patch that sets only finalizers, on a given version, was refused for changing the spec."""
    fields = set(changes.get("metadata") or ())
    only_finalizers = len(changes) == 1 and fields == {"uid", "resourceVersion", "finalizers"}
    return only_finalizers and "spec: Invalid value" in str(error) and "field is immutable" in str(error)


async def add_finalizers(requester: Requester, path: str, current: Object, metadata: Document) -> bytes:
    """Apply such a patch's `metadata` to the `current` object. Returns the result as JSON."""
    if current.metadata.resource_version != metadata["resourceVersion"]:
        raise Conflict(f"{current.key} has changed since version {metadata['resourceVersion']}")
    if not set(current.metadata.finalizers) <= set(metadata["finalizers"]):
        raise Refused(f"{current.key} has opaque JSON with spaces, so its finalizers cannot be removed")
    envelope = await requester.send("GET", path, as_protobuf=True)
    kind, rest = _take(envelope.removeprefix(_MAGIC), _TYPE)
    stored, _ = _take(rest, _OBJECT)
    added = [(_FINALIZER, each) for each in metadata["finalizers"] if each not in current.metadata.finalizers]
    fields = [(_UID, metadata["uid"]), (_VERSION, metadata["resourceVersion"]), *added]
    stored += _field(_METADATA, b"".join(_field(number, text.encode()) for number, text in fields))
    return await requester.send("PUT", path, _MAGIC + _field(_TYPE, kind) + _field(_OBJECT, stored))


def _field(number: int, value: bytes) -> bytes:
    head, length = [number << 3 | 2], len(value)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + value


def _take(data: bytes, number: int) -> tuple[bytes, bytes]:
    """The value of the first field, which must have this number, and what follows it."""
    length = 0
    for index, byte in enumerate(data[1:6] if data[:1] == bytes([number << 3 | 2]) else b""):
        length |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return data[index + 2 : index + 2 + length], data[index + 2 + length :]
    raise Refused("the API server did not answer in protocol buffers")
