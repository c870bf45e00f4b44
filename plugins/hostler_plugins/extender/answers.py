"""What an extender answers. As in Go, the case of a field's name does not matter, and null is absence."""

from typing import Any, TypeVar

import msgspec
from msgspec import inspect as shapes

from hostler_plugins.extender.endpoint import ExtenderError

T = TypeVar("T")


class Answer(msgspec.Struct, frozen=True, rename=lambda name: name.replace("_", "")):
    pass


class Metadata(Answer, frozen=True):
    name: str = ""


class NodeItem(Answer, frozen=True):
    metadata: Metadata = Metadata()


class NodeList(Answer, frozen=True):
    items: list[NodeItem] = []


class FilterAnswer(Answer, frozen=True):
    nodes: NodeList = NodeList()
    node_names: list[str] | None = None
    failed_nodes: dict[str, str] = {}
    failed_and_unresolvable_nodes: dict[str, str] = {}
    error: str = ""


class Priority(Answer, frozen=True):
    host: str = ""
    score: int = 0


class Victim(Answer, frozen=True):
    uid: str = ""


class Victims(Answer, frozen=True):
    pods: list[Victim] = []
    num_pdb_violations: int = 0


class PreemptAnswer(Answer, frozen=True):
    node_name_to_meta_victims: dict[str, Victims] = {}


class BindAnswer(Answer, frozen=True):
    error: str = ""


def read(shape: type[T], data: object) -> T:
    """Raises `ExtenderError`."""
    try:
        return shape() if data is None else msgspec.convert(_folded(shapes.type_info(shape), data), shape)
    except msgspec.ValidationError as error:
        raise ExtenderError(f"its answer is malformed: {error}") from None


def _folded(shape: shapes.Type, data: Any) -> Any:
    if isinstance(shape, shapes.StructType) and isinstance(data, dict):
        given = {key.lower(): value for key, value in data.items() if value is not None}
        fields = (field for field in shape.fields if field.encode_name in given)
        return {field.encode_name: _folded(field.type, given[field.encode_name]) for field in fields}
    if isinstance(shape, shapes.DictType) and isinstance(data, dict):
        return {key: _folded(shape.value_type, value) for key, value in data.items() if value is not None}
    if isinstance(shape, shapes.ListType) and isinstance(data, list):
        return [_folded(shape.item_type, item) for item in data]
    return data
