"""Documents to objects, as they were written."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from typing import TypeVar

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from hostler.errors import InputError
from hostler.manifests.broken_files import is_dispensable
from hostler.manifests.documents import refusing_unreadable, split_documents
from hostler.manifests.kindless import infer_kind
from hostler.manifests.long_lists import in_pieces
from hostler.manifests.pod_decoding import PodDecoder
from hostler.manifests.problems import FieldError, describe, printable
from hostler.manifests.sharing import SharedParts
from hostler.manifests.spelling import UnknownField, misspellings, unknown_fields
from hostler.manifests.text import as_utf8
from hostler.manifests.unchecked import Skipped
from hostler.manifests.unrendered import KUSTOMIZE_GROUP, unrendered
from hostler.manifests.validation import check_namespace
from hostler.manifests.versions import KIND_NAMES, group_of, is_rewritten, kind_in, kind_of, upgrade
from hostler.objects import (
    KINDS,
    Document,
    HorizontalPodAutoscaler,
    Node,
    Object,
    ObjectMeta,
    Pod,
    PodSpec,
    PodStatus,
    from_json,
)
from hostler.objects.features import Release

T = TypeVar("T")
_Named = TypeVar("_Named", bound=Object | Skipped)

_ABSENT = Raw(b"null")
# What ``helm template`` prints above the objects of a chart from an OCI registry.
_HELM_PULLED = re.compile(rb'\{"Pulled":"[^"]*","Digest":"[^"]*"\}')
_SNAKE_CASE = (
    "its fields are in snake_case, as the Python client's to_dict() writes them;"
    " save it with ApiClient().sanitize_for_serialization() instead"
)
_NO_SPEC, _NO_STATUS = Pod().spec, Pod().status


class _Head(msgspec.Struct, rename="camel", gc=False):
    """Enough of any document to tell what it is."""

    api_version: str | None = None
    kind: str | None = None
    metadata: Raw = _ABSENT
    spec: Raw = _ABSENT
    status: Raw = _ABSENT
    items: list[Raw] | None = None
    snake_case_version: Raw = msgspec.field(default=_ABSENT, name="api_version")


class _Name(msgspec.Struct):
    name: str = ""
    namespace: str = ""


class Manifest(msgspec.Struct, frozen=True):
    """An object as it was written. The `document` of one that Hostler reads shows which fields were."""

    place: str
    api_version: str
    obj: Object | Skipped
    document: Document | None

    @property
    def subject(self) -> str:
        return describe(self.obj) if isinstance(self.obj, Object) else str(self.obj)

    def unknown_fields(self) -> list[UnknownField]:
        return list(unknown_fields(type(self.obj), self.document)) if isinstance(self.obj, Object) else []


_decode_head = msgspec.json.Decoder(_Head | list[Raw] | None).decode


class Decoder:
    """Reads any number of files, and keeps what there is to say about them.

    A typed object that names no namespace is put in `namespace`.
    """

    def __init__(self, namespace: str | None = None, *, keeps_manifests: bool = False) -> None:
        check_namespace(namespace)
        self._namespace, self._keeps_manifests = namespace, keeps_manifests
        self.manifests: list[Manifest] = []
        self.warnings: list[str] = []
        self.skipped: Counter[str] = Counter()
        self.custom_objects: list[Skipped] = []
        """The skipped objects that could make pods, or stand between pods and their maker."""
        self.release = Release()
        """Of the last saved snapshot that has one."""
        self._found = False
        self._shared = SharedParts()
        self._pods = PodDecoder(self._shared)

    def decode(
        self, chunks: Iterator[bytes], source: str, *, found: bool = False
    ) -> Iterator[tuple[str, Object]]:
        """Each object after its place. A file that was `found` in a folder need not be a manifest."""
        self._found = may_skip = found
        for piece in in_pieces(chunks):
            if isinstance(piece, bytes):
                yield from self._documents(as_utf8(piece, source), source, may_skip=may_skip)
            else:
                may_skip = may_skip and bool(piece.kind)  # the rest of a typed list still tells its kind
                with refusing_unreadable(source):
                    yield from self._objects(piece.texts, source, piece.api_version, piece.kind)

    def _documents(self, data: bytes, source: str, *, may_skip: bool) -> Iterator[tuple[str, Object]]:
        try:
            with refusing_unreadable(source, data):
                documents = split_documents(data, source, self.warnings.append)
        except InputError as error:
            if not (may_skip and is_dispensable(data, source)):
                raise
            self.warnings.append(f"{error}; the file is skipped, as it shows no kind that scheduling reads")
            return
        if not documents:
            self.warnings.append(f"{source}: holds no objects")
        with refusing_unreadable(source, data):
            for place, text in documents:
                if self._found and not _is_manifest(text):
                    self._skip_kindless(place)
                elif not _HELM_PULLED.match(text):
                    yield from self._objects([text], place, "", "")

    def _objects(
        self, texts: list[Raw], place: str, list_version: str, list_kind: str
    ) -> Iterator[tuple[str, Object]]:
        for index, text in enumerate(texts):
            if not self._keeps_manifests and (pod := self._pods.clean_pod(text, list_version, list_kind)):
                yield place, self._in_namespace(pod)
                continue
            try:
                head = _decode_head(text)
            except msgspec.ValidationError as error:
                fault = FieldError.from_decoder(error)
                raise fault.about(f"{place}: not a Kubernetes object") from None
            if head is None:
                continue
            if isinstance(head, list):
                yield from self._objects(head, place, "", "")
                continue
            version, kind = head.api_version or list_version, head.kind or list_kind
            if head.snake_case_version is not _ABSENT and not head.api_version:
                raise InputError(f"{place}: {_SNAKE_CASE}")
            if not kind and head.items is not None:
                kind = "List"
            if kind.endswith("List") and (head.items is not None or head.spec is _ABSENT):
                item_kind = kind.removesuffix("List")
                self._note_release(head.metadata, place)
                yield from self._objects(head.items or [], place, version if item_kind else "", item_kind)
                continue
            try:
                if not kind and (inferred := infer_kind(_decode(Document, text), place)):
                    version, kind = version or inferred[0], inferred[1]
                if not kind and not version and self._found:
                    self._skip_kindless(place)
                    continue
                obj = self._object(head, text, version, kind, place)
                if self._keeps_manifests:
                    self._keep(obj or self._skipped(head, version, kind, place), text, version, place)
            except FieldError as error:
                raise error.about(
                    f"{place}: {_subject(head, version, kind, index, self._namespace)}"
                ) from None
            if obj is not None:
                yield place, obj

    def _note_release(self, list_metadata: Raw, place: str) -> None:
        if re.search(rb'"(kubernetesVersion|featureGates)"', bytes(list_metadata)):
            try:
                release = _part(Release, list_metadata, "metadata") or Release()
            except FieldError as error:
                raise error.about(f"{place}: List") from None
            if release == Release():
                return
            if self.release not in (Release(), release):
                self.warnings.append(
                    f"{place}: its {_describe_release(release)} replaces an earlier snapshot's "
                    f"{_describe_release(self.release)}"
                )
            self.release = release

    def _object(self, head: _Head, text: Raw, version: str, kind_name: str, place: str) -> Object | None:
        kind = kind_of(version, kind_name)
        if kind is Pod:
            return self._pod(head, text, place)
        if kind is None:
            self._skip(head, version, kind_name, place)
            return None
        if kind is HorizontalPodAutoscaler:  # Its minimum may call for pods that no controller here makes.
            self.custom_objects.append(self._skipped(head, version, kind_name, place))
        if is_rewritten(kind, version):
            text = Raw(msgspec.json.encode(upgrade(_decode(Document, text), kind, version)))
        obj = self._in_namespace(_decode(kind, text))
        if not obj.metadata.uid:
            self._report(misspellings(kind, text), obj, place)
        return self._shared.node(obj) if type(obj) is Node else obj

    def _pod(self, head: _Head, text: Raw, place: str) -> Pod:
        metadata = _part(ObjectMeta, head.metadata, "metadata") or ObjectMeta()
        is_seen = (spec_text := bytes(head.spec)) in self._pods.specs
        is_given = is_seen or _part(PodSpec, head.spec, "spec") is not None
        spec = self._pods.specs[spec_text] if is_given else _NO_SPEC
        status = None if head.status is _ABSENT else _part(PodStatus, head.status, "status")
        pod = self._in_namespace(Pod(metadata, spec, self._shared.status(status) if status else _NO_STATUS))
        if not metadata.uid and (found := misspellings(Pod, text, skip_spec=is_seen)):
            self._report(found, pod, place)
        return pod

    def _keep(self, obj: Object | Skipped, text: Raw, version: str, place: str) -> None:
        document = upgrade(_decode(Document, text), type(obj), version) if isinstance(obj, Object) else None
        self.manifests.append(Manifest(place, version, obj, document))

    def _skipped(self, head: _Head, version: str, kind: str, place: str) -> Skipped:
        parts = head.metadata, head.spec, head.status
        return self._in_namespace(Skipped.decode(place, version, kind, *parts))

    def _in_namespace(self, obj: _Named) -> _Named:
        if not self._namespace or obj.metadata.namespace or obj.metadata.uid or not obj.namespaced:
            return obj
        return replace(obj, metadata=replace(obj.metadata, namespace=self._namespace))

    def _report(self, found: list[str], obj: Object, place: str) -> None:
        self.warnings += [f"{place}: {describe(obj)}: {warning}" for warning in found]

    def _skip_kindless(self, place: str) -> None:
        self.warnings.append(f"{place}: skipped, as it has no apiVersion or kind")

    def _skip(self, head: _Head, version: str, kind: str, place: str) -> None:
        group = group_of(version)
        if group == KUSTOMIZE_GROUP:
            raise unrendered(place, "a kustomization", "kubectl kustomize FOLDER")
        if (head.spec is not _ABSENT or group == "hostler") and kind != "CustomResourceDefinition":
            self.custom_objects.append(self._skipped(head, version, kind, place))
        name = skipped_name(group, kind)
        self.skipped[name] += 1
        if self.skipped[name] > 1:
            return
        peers = {k.kind.lower(): k.kind for k in KINDS.values() if group_of(k.api_version) == group}
        if close := get_close_matches(kind.lower(), peers, n=1, cutoff=0.85):
            self.warnings.append(f"{place}: kind {name} is skipped; did you mean {peers[close[0]]!r}?")


def skipped_name(group: str, kind: str) -> str:
    """With its group, if it could be taken for a kind that Hostler reads."""
    return printable(f"{kind}.{group}" if group and kind in KIND_NAMES else kind)


def _describe_release(release: Release) -> str:
    gates = ",".join(f"{name}={str(on).lower()}" for name, on in release.gates.items())
    return printable(f"Kubernetes {release.version or 'of no version'}" + (gates and f" with {gates}"))


def _decode(shape: type[T], text: Raw) -> T:
    try:
        return from_json(shape, text)
    except msgspec.ValidationError as error:
        raise FieldError.from_decoder(error) from None


def _part(shape: type[T], text: Raw, field: str) -> T | None:
    try:
        return from_json(shape, text)
    except msgspec.ValidationError as error:
        if text == _ABSENT:
            return None
        raise FieldError.from_decoder(error).under(field) from None


def _is_manifest(text: Raw) -> bool:
    try:
        head = _decode_head(text)
    except msgspec.ValidationError:
        return b'"apiVersion"' in bytes(text)
    if isinstance(head, list):
        return any(map(_is_manifest, head))
    if head is None:
        return False
    if head.api_version or head.kind:
        return True
    return head.metadata is not _ABSENT if head.items is None else any(map(_is_manifest, head.items))


def _subject(head: _Head, version: str, kind: str, index: int, namespace: str | None) -> str:
    """What to call an object that could not be decoded."""
    try:
        meta = from_json(_Name, head.metadata)
    except msgspec.ValidationError:
        meta = _Name()
    if not meta.name:
        return printable(f"{kind or 'object'} number {index + 1}")
    known = kind_in(version, kind) or KINDS.get(kind)
    namespaced = known is not None and known.namespaced
    prefix = f"{meta.namespace or namespace or 'default'}/" if namespaced else ""
    return printable(f"{kind or 'object'} {prefix}{meta.name}")
