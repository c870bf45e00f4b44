"""A JSON Schema of the TOML format, with the arguments of the plugins that are installed."""

from collections.abc import Mapping
from typing import Any

import msgspec

from hostler.framework.config.layout import VERSION, ConfigFile
from hostler.framework.plugin import POINTS, Plugin
from hostler.objects import Document, Quantity


def json_schema(plugins: Mapping[str, type[Plugin]]) -> Document:
    """A table's arguments are those of the plugin that its ``use`` names, or else of that of its own name."""
    shapes = [ConfigFile, *(plugin.args_type() for plugin in plugins.values())]
    (root, *arguments), parts = msgspec.json.schema_components(shapes, schema_hook=_custom)
    for part in parts.values():
        if "properties" in part:
            part["additionalProperties"] = False
    parts["ConfigFile"]["properties"]["version"] = {"const": VERSION}
    table, profile = parts["PluginTable"], parts["ProfileTable"]["properties"]
    table["properties"]["disabled_at"]["items"] = profile["order"]["propertyNames"] = {"enum": list(POINTS)}
    takes = {name: {"properties": {"args": schema}} for name, schema in zip(plugins, arguments, strict=True)}
    table["allOf"] = [
        {"if": {"required": ["use"], "properties": {"use": {"const": name}}}, "then": rule}
        for name, rule in takes.items()
    ]
    profile["plugins"]["properties"] = {
        name: {"$ref": "#/$defs/PluginTable", "if": {"required": ["use"]}, "else": rule}
        for name, rule in takes.items()
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": parts}


def _custom(shape: type) -> dict[str, Any]:
    return {"type": ["string", "number"]} if shape is Quantity else {"title": shape.__name__}
