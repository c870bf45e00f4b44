"""Putting a scenario on a real API server, reading it back, and clearing it away."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from hostler.objects import KINDS
from tests.cluster.control_plane import ApiError
from tests.cluster.differential.fixtures import LASTING, NAMESPACES

NOW = {"gracePeriodSeconds": 0}


def path_of(kind, namespace=None, name=None):
    known = KINDS[kind]
    root = f"/apis/{known.api_version}" if "/" in known.api_version else "/api/v1"
    return "/".join(filter(None, [root, namespace and f"namespaces/{namespace}", known.plural, name]))


def _path(document):
    return path_of(document["kind"], document["metadata"].get("namespace"), document["metadata"]["name"])


def _listed(plane, kind):
    items = plane.request("GET", path_of(kind))["items"]
    return [{"apiVersion": KINDS[kind].api_version, "kind": kind, **item} for item in items]


@contextmanager
def staged(plane, documents):
    """Gives a dump of the cluster, with the documents as the server has completed them."""
    kinds, lasting = ({document["kind"] for document in each} for each in (documents, LASTING))
    try:
        _create(plane, documents)
        yield [item for kind in sorted(kinds | lasting) for item in _listed(plane, kind)]
    finally:
        _clear(plane, sorted(kinds - lasting))
        for document in (document for document in documents if document["kind"] in lasting):
            with suppress(ApiError):  # creation may have failed before it
                plane.request("DELETE", _path(document))


def _create(plane, documents):
    def finish(document):
        if "status" in document and document["kind"] != "Node":
            plane.request("PATCH", f"{_path(document)}/status", {"status": document["status"]})
        if "deletionTimestamp" in document["metadata"]:
            plane.request("DELETE", _path(document))

    plane.create(_creatable(document, {}) for document in documents if document["kind"] == "Pod")
    uids = {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in _listed(plane, "Pod")}
    plane.create(_creatable(document, uids) for document in documents if document["kind"] != "Pod")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(finish, documents))


def _creatable(document, pod_uids):
    metadata = {field: value for field, value in document["metadata"].items() if field != "deletionTimestamp"}
    if owners := metadata.get("ownerReferences"):
        metadata["ownerReferences"] = [{"uid": pod_uids.get(owner["name"]), **owner} for owner in owners]
    return {**document, "metadata": metadata}


def _clear(plane, kinds):
    for kind in kinds:
        for namespace in NAMESPACES if KINDS[kind].namespaced else [None]:
            plane.request("DELETE", path_of(kind, namespace), NOW)
        for held in _listed(plane, kind):
            if held["metadata"].get("finalizers"):
                plane.request("PATCH", _path(held), {"metadata": {"finalizers": None}})
