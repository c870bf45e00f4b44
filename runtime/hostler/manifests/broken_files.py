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

_FIELD = re.compile(
    rb"""^(?P<indent>[ \t-]*)(?:[\[{][^{\n]*?)?"""
    rb"""["']?(?P<field>kind|apiVersion)["']?[ \t]*:[ \t]*["']?(?P<value>[^\s"',}]*)""",
    re.MULTILINE,
)
_READ_FIELDS = re.compile(rb"""\b(allocatable|containers)["']?\s*:""")
_UID = re.compile(rb"""\buid["']?\s*:""")


def is_dispensable(data: bytes, source: str) -> bool:
    kinds, versions = _outermost(data)
    if not kinds:
        is_manifest = b"apiVersion" in data or b"metadata" in data or _READ_FIELDS.search(data)
        return not is_manifest and not any(kinds_named_by(source))
    types = list(product(versions or [""], kinds))
    try:
        if any(kind_of(version, kind) for version, kind in types):
            return False
    except FieldError:
        return False
    groups = [(group_of(version), kind) for version, kind in types]
    if all(pod_makers.only_describes(*each) for each in groups):
        return True
    if any(pod_makers.is_owner(*each) or pod_makers.is_installer(*each) for each in groups):
        return bool(_UID.search(data))  # a dump has its pods too
    # These may be kindless pods, and the kinds found those of their owners.
    named = set(kinds_named_by(source)) - {"Namespace"}
    return not _READ_FIELDS.search(data) or (bool(_UID.search(data)) and not named)


def _outermost(data: bytes) -> tuple[set[str], set[str]]:
    """The kinds and versions of the objects, told by their indent from those in references."""
    fields = [
        (len(each["indent"]), each["field"], each["value"].decode(errors="replace"))
        for each in _FIELD.finditer(data)
    ]
    kinds = [(indent, value) for indent, field, value in fields if field == b"kind" and value != "List"]
    if not kinds:
        return set(), set()
    outermost = min(kinds)[0]
    if any(field == b"kind" and value == "List" and indent == outermost for indent, field, value in fields):
        outermost = max(kinds)[0]  # the items of that List lie deeper
    return (
        {value.removesuffix("List") for indent, value in kinds if indent <= outermost},
        {value for indent, field, value in fields if field == b"apiVersion" and indent == outermost},
    )
