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
from hostler.objects import KINDS, Document, Object, PersistentVolume, ResourceQuota
from hostler.objects.features import Release
from hostler.service.posted import POLICY_KINDS, read_posted
from hostler.service.written import by_document_key, flattened, key_of, with_pod_specs
from hostler.workloads.metadata import generated_name

_KINDS: tuple[type[Object], ...] = (*POLICY_KINDS, PersistentVolume)
_CLASS_FIELDS = "priorityClassName", "runtimeClassName"


async def read_additions(
    body: bytes, cluster: EmbeddedCluster, max_pods: int, release: Release | None
) -> tuple[manifests.Input, dict[str, Document]]:
    """The objects, and the pods and workloads as written, by `document_key`. Raises `InputError`."""
    documents = await anyio.to_thread.run_sync(lambda: _documents_in(body))
    with_specs = with_pod_specs(documents)
    if [each for each in with_specs if _give_name(each, cluster)]:
        body = msgspec.json.Encoder().encode_lines(documents)
    pods = [each for each in with_specs if each["kind"] == "Pod"]
    beside = _beside_pods(pods, cluster) if pods and pods == documents else cluster.objects()
    posted = await read_posted(body, beside, max_pods, release, expand_stateful_sets=False)
    return posted, by_document_key(with_specs)


def _documents_in(body: bytes) -> list[Document]:
    """A malformed body has none here. Loading it says what is wrong."""
    with suppress(InputError):
        documents = list(flattened(parse_documents(as_utf8(body, "the request"), "the request")))
        if all(isinstance(each, dict) for each in documents):
            return documents
    return []


def _give_name(document: Document, cluster: EmbeddedCluster) -> bool:
    """Loading would try the same names in every request, and would have to see all pods to find a free
    one."""
    metadata, taken = document["metadata"], cluster.storage.tables[KINDS[document["kind"]]].objects
    if metadata.get("name") or not isinstance(prefix := metadata.get("generateName"), str) or not prefix:
        return False
    while not metadata.get("name") or key_of(document) in taken:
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
