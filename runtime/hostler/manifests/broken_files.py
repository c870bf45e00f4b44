"""Whether a file that does not parse can be done without, judged from its text.

A support bundle's redactor often leaves invalid YAML in a custom resource.
Any doubt means that the file is needed.
"""

import re
from itertools import product

from hostler.manifests import pod_makers
from hostler.manifests.kindless import kinds_named_by
from hostler.manifests.problems import FieldError
from hostler.manifests.versions import group_of, kind_of

_TYPE_FIELD = re.compile(
    rb"""(?:^(?P<indent>[ \t-]*)|[{,][ \t]*)["']?(?P<field>kind|apiVersion)["']?[ \t]*:"""
    rb"""[ \t]*["']?(?P<value>[^\s"',}\\]*)""",
    re.MULTILINE,
)
_LIKE_A_MANIFEST = re.compile(rb"apiVersion|metadata|\{\{")
_READ_FIELDS = re.compile(rb"""\b(allocatable|containers|replicas|image)["']?\s*:""")
_UID = re.compile(rb"""\buid["']?\s*:""")


def is_dispensable(data: bytes, source: str) -> bool:
    kinds, versions = _outermost(data)
    named = set(kinds_named_by(source))
    if not kinds:
        return not (named or _LIKE_A_MANIFEST.search(data) or _READ_FIELDS.search(data))
    types = list(product(versions or [""], kinds))
    try:
        if any(kind_of(version, kind) for version, kind in types):
            return False
    except FieldError:
        return False
    groups = [(group_of(version), kind) for version, kind in types]
    if all(pod_makers.only_describes(*each) for each in groups):
        return True
    is_dumped = bool(_UID.search(data))  # then its pods are in the dump too
    if any(pod_makers.is_owner(*each) or pod_makers.is_installer(*each) for each in groups):
        return is_dumped
    # These may be kindless pods, and the kinds found those of their owners.
    return not _READ_FIELDS.search(data) or (is_dumped and named <= {"Namespace"})


def _outermost(data: bytes) -> tuple[set[str], set[str]]:
    """The objects' kinds and versions, told by their indent from those in references.

    One in the middle of a line has no indent to tell by, so it counts.
    """
    fields = [
        (
            -1 if each["indent"] is None else len(each["indent"]),
            each["field"],
            each["value"].decode("latin-1"),
        )
        for each in _TYPE_FIELD.finditer(data)
    ]
    indents = [
        indent for indent, field, value in fields if field == b"kind" and value != "List" and indent >= 0
    ]
    outermost = min(indents, default=0)
    if (outermost, b"kind", "List") in fields:
        outermost = max(indents, default=0)  # the items of that List lie deeper
    kinds = {value for indent, field, value in fields if field == b"kind" and indent <= outermost}
    versions = {
        value for indent, field, value in fields if field == b"apiVersion" and indent in (-1, outermost)
    }
    return {kind.removesuffix("List") for kind in kinds - {"List"}}, versions
