"""A pod's fields that scheduling does not read, such as its command."""

from typing import Any


def overlaid(written: Any, stored: Any) -> Any:
    """The document as it was written, with the stored object's fields on top.

    An item of a list is matched by its name, as containers and volumes are, or else is taken as stored.
    """
    if isinstance(written, dict) and isinstance(stored, dict):
        return written | {field: overlaid(written.get(field), value) for field, value in stored.items()}
    if isinstance(written, list) and isinstance(stored, list):
        named = {name: item for item in written if (name := _name_of(item))}
        return [overlaid(named.get(_name_of(item)), item) for item in stored]
    return stored


def _name_of(item: Any) -> Any:
    return item.get("name") if isinstance(item, dict) else None
