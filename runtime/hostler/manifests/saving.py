"""Objects to a file that `load` reads back, and that is safe to pass on.

Objects hold no environment, commands or Secrets to begin with. The exceptions are scrubbed here:
a StatefulSet's templates, which are kept whole, and annotations, where tools leave whole manifests.
"""

import errno
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from hostler.errors import InputError
from hostler.manifests.kubectl_yaml import parse_yaml, to_yaml
from hostler.manifests.text import read_utf8, source_name
from hostler.objects import (
    KINDS,
    DaemonSet,
    Document,
    Object,
    PersistentVolumeClaimTemplate,
    PodTemplateSpec,
    StatefulSet,
    from_data,
    to_data,
    to_json,
)
from hostler.objects.features import Release
from hostler.workloads.metadata import suffix_for
from hostler.workloads.revisions import (
    SAVED_REVISION,
    Baseline,
    Revised,
    decoded_template,
    revision_of,
    template_of,
    with_template,
)

_DROPPED = "hostler/dropped-annotations"
_TELLING_KEY = re.compile(r"secret|token|passw|credential|api[-_.]?key|auth|applied|original", re.IGNORECASE)
_TELLING_VALUE = re.compile(r"[{\n]|://|.{257}")


def dump(objects: Iterable[Object], release: Release | None = None) -> bytes:
    """A v1 List in JSON, an object a line. The List's own metadata has the `release`."""
    metadata = b'"metadata":%b,' % to_json(release) if release and release != Release() else b""
    return b'{"apiVersion":"v1","kind":"List",%b"items":[\n%b\n]}\n' % (
        metadata,
        b",\n".join(map(_encode, objects)),
    )


def save(objects: Iterable[Object], path: str | Path, release: Release | None = None) -> None:
    """Write `dump`'s List, as YAML if the name ends so. A file is replaced whole or not at all.

    Raises InputError if it cannot be written.
    """
    data = dump(objects, release)
    if Path(path).suffix.lower() in (".yaml", ".yml"):
        data = to_yaml(msgspec.json.decode(data))
    write_whole(data, path)


def write_whole(data: bytes, path: str | Path) -> None:
    """Replace a file whole or not at all. Raises InputError if it cannot be written."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
            target.write_bytes(data)
        else:
            _replace_file(target.resolve(), data)
    except OSError as error:
        raise InputError(f"{source_name(path)}: cannot be written: {error.strerror}") from None


def check_writable(path: str | Path) -> None:
    """Raises InputError if `write_whole` would, as far as can be known beforehand. It changes nothing."""
    target, name = Path(os.path.realpath(path)), source_name(path)
    if os.path.isdir(target) or not os.path.isdir(target.parent):
        raise InputError(f"{name}: cannot be written: it must name a file in a folder that exists")
    try:
        if os.path.lexists(target) and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        if os.path.isfile(path) or not os.path.exists(path):
            (draft := _draft_of(target)).touch(exist_ok=False)
            draft.unlink()
    except OSError as error:
        raise InputError(f"{name}: cannot be written: {error.strerror}") from None


def is_saved_file(path: str | Path) -> bool:
    """Whether it holds only what `save` writes: no other kind, field or comment that saving would lose."""
    kinds = {(kind.api_version, kind.kind): kind for kind in KINDS.values()}
    try:
        text = read_utf8(path)
        if text.startswith(b"{"):
            data = msgspec.json.decode(text)
        else:
            [(_, data)] = parse_yaml(text.decode(), "", warn=lambda _: None)
            if to_yaml(data) != text:
                return False
        objects = [from_data(kinds[item["apiVersion"], item["kind"]], item) for item in data["items"]]
        release = from_data(Release, data.get("metadata", {}))
        return bool(msgspec.json.decode(dump(objects, release)) == data)
    except (InputError, msgspec.MsgspecError, LookupError, TypeError, ValueError, RecursionError):
        return False


def _draft_of(target: Path) -> Path:
    return target.with_name(f".{target.name}.{os.urandom(4).hex()}")


def _replace_file(target: Path, data: bytes) -> None:
    draft = _draft_of(target)
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def as_saved_in(stored: Revised, new: Revised) -> Revised:
    """The new workload, without the template annotations that saving dropped from the stored one."""
    if (mark := stored.metadata.annotations.get(_DROPPED)) is None or mark != _dropped_digest(new):
        return new
    template = template_of(new)
    kept = {key: value for key, value in template.metadata.annotations.items() if is_saved(key, value)}
    return with_template(new, replace(template, metadata=replace(template.metadata, annotations=kept)))


def _dropped_digest(workload: Revised) -> str:
    notes = template_of(workload).metadata.annotations
    dropped = sorted(item for item in notes.items() if not is_saved(*item))
    return suffix_for(to_json(dropped), 8) if dropped else ""


def _encode(obj: Object) -> bytes:
    if isinstance(obj, Revised) and (digest := _dropped_digest(obj)):
        obj = replace(
            obj, metadata=replace(obj.metadata, annotations=obj.metadata.annotations | {_DROPPED: digest})
        )
    if isinstance(obj, StatefulSet):
        obj = _with_revision(_with_bare_templates(obj), revision_of(obj))
    elif isinstance(obj, DaemonSet):
        template = from_data(PodTemplateSpec, _scrubbed(to_data(obj.spec.template)))
        obj = _with_revision(replace(obj, spec=replace(obj.spec, template=template)), revision_of(obj))
    text = to_json(obj)
    if b'"annotations":' in text:
        text = to_json(_scrubbed(msgspec.json.decode(text)))
    head = f'{{"apiVersion":"{obj.api_version}","kind":"{obj.kind}"'.encode()
    return head + (b"}" if text == b"{}" else b"," + text[1:])


def _with_bare_templates(original: StatefulSet) -> StatefulSet:
    if (baseline := Baseline.stored_in(original)) is not None:
        notes = replace(baseline, template=_bare(baseline.template)).as_annotation()
        original = replace(
            original, metadata=replace(original.metadata, annotations=original.metadata.annotations | notes)
        )
    template = _bare(original.spec.template)
    claims = to_data(
        from_data(tuple[PersistentVolumeClaimTemplate, ...], original.spec.volume_claim_templates)
    )
    return replace(original, spec=replace(original.spec, template=template, volume_claim_templates=claims))


def _with_revision(bare: StatefulSet | DaemonSet, revision: str) -> Object:
    """Or else a controller would see a new template, and replace every pod."""
    if revision_of(bare) == revision:
        return bare
    unmarked = replace(bare, metadata=replace(bare.metadata, annotations={}))
    mark = {SAVED_REVISION: f"{revision_of(unmarked)}={revision}"}
    return replace(bare, metadata=replace(bare.metadata, annotations=bare.metadata.annotations | mark))


def _bare(template: Document) -> Any:
    return _scrubbed(to_data(decoded_template(template)))


def _scrubbed(data: Any) -> Any:
    """Drop, in place and at any depth, the annotations that could hold a secret."""
    if isinstance(data, dict):
        if isinstance(annotations := data.get("annotations"), dict):
            data["annotations"] = {key: value for key, value in annotations.items() if is_saved(key, value)}
            if not data["annotations"]:
                del data["annotations"]
        for value in data.values():
            _scrubbed(value)
    elif isinstance(data, list):
        for value in data:
            _scrubbed(value)
    return data


def is_saved(key: str, value: object) -> bool:
    """Whether an annotation is kept."""
    return key.startswith("hostler/") or not (_TELLING_KEY.search(key) or _TELLING_VALUE.search(str(value)))
