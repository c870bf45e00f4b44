"""A pod's fields that scheduling does not read, such as its command.

They are kept in the pod's ``spec`` as it was written, and likewise for a workload's pod template. An object
that a workload makes is given the workload's, as it is at that moment.
"""

from typing import Any

import msgspec

from hostler.objects import Document, Object, Pod
from hostler.workloads.ownership import WORKLOADS

SPEC_PATHS: dict[str, tuple[str, ...]] = {
    kind.__name__: ("spec", "template", "spec") for kind in WORKLOADS
} | {
    "Pod": ("spec",),
    "CronJob": ("spec", "jobTemplate", "spec", "template", "spec"),
}
"""Where each kind has a pod's ``spec``."""
_REMOVABLE = "nodeName", "schedulingGates"


def document_key(kind: type[Object], key: str) -> str:
    """A pod's key, or any other object's address."""
    return key if kind is Pod else f"{kind.__name__} {key}"


def spec_in(document: Document, kind: type[Object]) -> Document | None:
    found: Any = document
    for field in SPEC_PATHS[kind.__name__]:
        found = found.get(field) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else None


def restore_spec(document: Document, kind: type[Object], written: bytes) -> None:
    """Put what was written under the ``spec`` of a stored object's document."""
    if (spec := spec_in(document, kind)) is not None:
        kept = {
            field: value for field, value in msgspec.json.decode(written).items() if field not in _REMOVABLE
        }
        spec.update(overlaid(kept, spec))


def overlaid(written: Any, stored: Any) -> Any:
    """The document as it was written, with the stored object's fields on top.

    An item of a list is matched by its name, as containers and volumes are, or else by its position.
    """
    if isinstance(written, dict) and isinstance(stored, dict):
        return written | {field: overlaid(written.get(field), value) for field, value in stored.items()}
    if isinstance(written, list) and isinstance(stored, list):
        named = {name: item for item in written if (name := _name_of(item))}
        return [
            overlaid(named.get(name) if (name := _name_of(item)) else _at(written, position, item), item)
            for position, item in enumerate(stored)
        ]
    return stored


def _name_of(item: Any) -> Any:
    name = item.get("name") if isinstance(item, dict) else None
    return name if isinstance(name, str) else None


def _at(written: list[Any], position: int, item: Any) -> Any:
    """None if admission has put another item there, as it may with tolerations."""
    other = written[position] if position < len(written) else None
    if not (isinstance(other, dict) and isinstance(item, dict)):
        return None
    texts = ((field, value) for field, value in item.items() if isinstance(value, str))
    return other if all((other.get(field) or text) == text for field, text in texts) else None
