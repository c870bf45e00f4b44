"""Manifests that are about to be applied. They are checked, but nothing is defaulted or made for them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from hostler.errors import InputError
from hostler.manifests.decoding import Decoder, Manifest
from hostler.manifests.loading import decode_files
from hostler.manifests.problems import FieldError
from hostler.manifests.templates import Selecting, with_selector
from hostler.manifests.text import source_name
from hostler.manifests.unchecked import Skipped
from hostler.manifests.validation import validate, validate_identity
from hostler.objects import Object
from hostler.workloads.ownership import address_of, owner_address


@dataclass(frozen=True)
class ChangeSet:
    """The manifests of a change as written, including those of kinds that Hostler does not read."""

    manifests: list[Manifest]
    warnings: list[str] = field(default_factory=list)
    beside: Sequence[Skipped] = field(default=(), repr=False)
    """The cluster's own objects of such kinds, and the JobKinds that came with it."""


def load_change(paths: Sequence[str | Path], *, namespace: str | None = None) -> ChangeSet:
    """Read files, folders and ``-`` (standard input), as ``kubectl apply -n namespace`` would.

    Raises InputError if an object is not valid, or if a path holds none, as after a render that failed.
    """
    decoder = Decoder(namespace, keeps_manifests=True)
    for group in [paths] if isinstance(paths, str) else ([path] for path in paths):
        count = len(decoder.manifests)
        list(decode_files(decoder, group))
        if len(decoder.manifests) == count:
            raise InputError(f"{source_name(group[0])}: holds no objects, so there is no change to check")
    return _decoded(decoder)


def change_in(text: bytes, source: str) -> ChangeSet:
    """As `load_change`, for text that messages will call `source`."""
    decoder = Decoder(keeps_manifests=True)
    list(decoder.decode(iter((text,)), source))
    return _decoded(decoder)


def _decoded(decoder: Decoder) -> ChangeSet:
    return ChangeSet(_checked(decoder.manifests), list(dict.fromkeys(decoder.warnings)))


def change_of(objects: Iterable[Object]) -> ChangeSet:
    return ChangeSet(_checked([Manifest("", obj.api_version, obj, None) for obj in objects]))


def unchanged_in(change: ChangeSet, stored: Iterable[Skipped]) -> set[str]:
    """The addresses of its operators' objects that a dump has with the same spec."""
    specs = {(each.group, each.name): each.spec for each in stored if each.metadata.uid}
    others = (each.obj for each in change.manifests if isinstance(each.obj, Skipped))
    return {str(each) for each in others if specs.get((each.group, each.name)) == each.spec}


def _checked(manifests: list[Manifest]) -> list[Manifest]:
    """Without what another of them makes, as when the change is an edited dump."""
    addresses = {address_of(each.obj) for each in manifests if isinstance(each.obj, Object)}
    own = [m for m in manifests if not (isinstance(m.obj, Object) and owner_address(m.obj) in addresses)]
    for each in own:
        try:
            if isinstance(each.obj, Object):
                validate_identity(each.obj.metadata)
                validate(each.obj)
            if isinstance(each.obj, Selecting):
                with_selector(each.obj)
        except FieldError as error:
            raise error.about(": ".join(filter(None, (each.place, each.subject)))) from None
    return [replace(each, obj=replace(each.obj, metadata=replace(each.obj.metadata, uid=""))) for each in own]
