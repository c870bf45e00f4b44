"""The pod specs in manifests as they were written, with the fields that loading drops."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from hostler.cluster.embedded.documents import SPEC_PATHS, document_key
from hostler.errors import InputError
from hostler.manifests.documents import split_documents
from hostler.manifests.text import read_utf8, source_name
from hostler.manifests.unrendered import rendered_files
from hostler.manifests.versions import kind_in
from hostler.objects import KINDS, Document


def flattened(documents: Iterable[Any], kind: str = "") -> Iterator[Any]:
    """Lists give way to their items."""
    for each in documents:
        if isinstance(each, list):
            yield from flattened(each)
        elif not isinstance(each, dict):
            yield each
        elif isinstance(items := each.get("items"), list) and str(each.get("kind") or "List").endswith(
            "List"
        ):
            yield from flattened(items, str(each.get("kind") or "").removesuffix("List"))
        else:
            yield each | {"kind": kind} if kind and not each.get("kind") else each


def with_pod_specs(documents: Iterable[Any]) -> list[Document]:
    """The pods and workloads."""
    return [
        each
        for each in documents
        if isinstance(each, dict)
        and str(each.get("kind")) in SPEC_PATHS
        and kind_in(str(each.get("apiVersion") or ""), each["kind"]) is KINDS[each["kind"]]
        and isinstance(each.get("metadata"), dict)
    ]


def key_of(document: Document) -> str:
    metadata = document["metadata"]
    return f"{metadata.get('namespace') or 'default'}/{metadata.get('name')}"


def by_document_key(documents: Iterable[Document]) -> dict[str, Document]:
    return {document_key(KINDS[each["kind"]], key_of(each)): each for each in documents}


def read_written(
    paths: Sequence[str], max_file_bytes: float, namespace: str | None = None
) -> tuple[dict[str, Document], list[str]]:
    """The pods and workloads of files that have been loaded, and warnings of those that are left out."""
    documents, warnings = list[Document](), []
    for path in paths:
        for file in rendered_files(Path(path)) if path != "-" and os.path.isdir(path) else (path,):
            source, reason = source_name(file), ""
            if file == "-" or not os.path.isfile(file):
                reason = "it cannot be read twice"
            elif os.path.getsize(file) > max_file_bytes:
                reason = "it is large"
            else:
                with suppress(InputError, msgspec.DecodeError):  # Loading has warned of it.
                    texts = split_documents(read_utf8(file), source, lambda warning: None)
                    found = with_pod_specs(flattened(msgspec.json.decode(text) for _, text in texts))
                    documents += (named := [each for each in found if each["metadata"].get("name")])
                    reason = "some have only a generateName" if len(named) < len(found) else ""
            if reason:
                warnings.append(f"{source}: its pods lose unread fields such as commands, as {reason}")
    for metadata in (each["metadata"] for each in documents):
        if namespace and not (metadata.get("namespace") or metadata.get("uid")):
            metadata["namespace"] = namespace
    return by_document_key(documents), warnings
