"""A request's manifests, as additions to the embedded cluster."""

import secrets
from contextlib import suppress

import anyio
import msgspec

from hostler import manifests
from hostler.cluster.embedded import EmbeddedCluster
from hostler.errors import InputError
from hostler.manifests.documents import parse_documents
from hostler.manifests.text import as_utf8
from hostler.objects import Document, Object, PersistentVolume, Pod, ResourceQuota
from hostler.service.posted import POLICY_KINDS, read_posted
from hostler.workloads.metadata import generated_name

_KINDS: tuple[type[Object], ...] = (*POLICY_KINDS, PersistentVolume)
_CLASS_FIELDS = "priorityClassName", "runtimeClassName"


async def read_additions(
    body: bytes, cluster: EmbeddedCluster, max_pods: int
) -> tuple[manifests.Input, dict[str, Document]]:
    """The objects, and the pods among them as they were written, by key. Raises `InputError`."""
    documents = await anyio.to_thread.run_sync(lambda: _documents_in(body))
    pods = [
        each for each in documents if each.get("kind") == "Pod" and isinstance(each.get("metadata"), dict)
    ]
    if [pod for pod in pods if _give_name(pod["metadata"], cluster)]:
        body = msgspec.json.Encoder().encode_lines(documents)
    beside = _beside_pods(pods, cluster) if pods and pods == documents else cluster.objects()
    posted = await read_posted(body, beside, max_pods, expand_stateful_sets=False)
    written = {_key_of(pod["metadata"]): pod for pod in pods}
    return posted, {
        obj.key: written[obj.key] for obj in posted.objects if type(obj) is Pod and obj.key in written
    }


def _documents_in(body: bytes) -> list[Document]:
    """A malformed body has none here. Loading it says what is wrong."""
    with suppress(InputError):
        outer = parse_documents(as_utf8(body, "the request"), "the request")
        documents = [item for each in outer for item in _items_of(each)]
        if all(isinstance(each, dict) for each in documents):
            return documents
    return []


def _items_of(document: Document) -> list[Document]:
    items = document.get("items")
    return items if document.get("kind") == "List" and isinstance(items, list) else [document]


def _key_of(metadata: Document) -> str:
    return f"{metadata.get('namespace') or 'default'}/{metadata.get('name')}"


def _give_name(metadata: Document, cluster: EmbeddedCluster) -> bool:
    """Loading would try the same names in every request, and would have to see all pods to find a free
    one."""
    if metadata.get("name") or not isinstance(prefix := metadata.get("generateName"), str) or not prefix:
        return False
    while not metadata.get("name") or _key_of(metadata) in cluster.storage.tables[Pod].objects:
        metadata["name"] = generated_name(prefix, secrets.token_hex())
    return True


def _beside_pods(pods: list[Document], cluster: EmbeddedCluster) -> list[Object]:
    """What loading has to see for bare pods, so that submitting one costs little in a large cluster.

    Other pods matter only to a quota, or where a dump lacks a class and its pods show what that is worth.
    """
    beside = [obj for kind in _KINDS for obj in cluster.objects(kind)]
    specs = [spec for pod in pods if isinstance(spec := pod.get("spec"), dict)]
    named = {str(name) for spec in specs for field in _CLASS_FIELDS if (name := spec.get(field))}
    if named - {obj.name for obj in beside} or any(type(obj) is ResourceQuota for obj in beside):
        return cluster.objects()
    return beside
