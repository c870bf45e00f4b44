"""``hostler plugin``."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec
from cyclopts import App

from hostler.cli.options import Output
from hostler.cli.output import print_json, print_line, print_table, say
from hostler.cli.scaffold import write_package
from hostler.errors import InputError
from hostler.framework.config.writing import default_of, plain
from hostler.framework.plugin import POINTS, Plugin
from hostler.framework.profile import DEFAULT_PLUGINS
from hostler.framework.registry import find_plugin, installed
from hostler.objects import Document

app = App(name="plugin", help="Start a plugin of your own, or see which are installed.")


@app.command
def new(name: str, /) -> None:
    """Writes an installable package with a working plugin, a profile and tests, into a new folder.

    Args:
        name: The plugin's name and the folder's, such as same-team.
    """
    for path in write_package(name):
        print_line(f"wrote {path}")
    print_line()
    print_line("Install it beside Hostler, test it and see its effect:", style="bold")
    for step in f"cd {name}", "pip install -e '.[test]'", "pytest":
        print_line(step, indent=2)
    print_line("hostler explain -f cluster.yaml --config profile.toml", indent=2)


@app.command(name="list")
def list_plugins(*, output: Output = "table") -> None:
    """Which plugins are installed? Lists their extension points, arguments and defaults."""
    plugins = [_describe(name, plugin) for name, plugin in loadable_plugins().items()]
    if output == "json":
        print_json({"plugins": plugins})
        return
    print_table(["PLUGIN", "PACKAGE", "DEFAULT", "WEIGHT", "EXTENSION POINTS"], map(_row, plugins))
    print_line()
    arguments = [(each["name"], arg["name"], _shown(arg)) for each in plugins for arg in each["arguments"]]
    print_table(["PLUGIN", "ARGUMENT", "DEFAULT"], arguments)


def _row(plugin: Document) -> list[str | int]:
    default = "on" if plugin["default"] else "off"
    return [plugin["name"], plugin["package"], default, plugin["weight"] or "", ", ".join(plugin["points"])]


def loadable_plugins() -> dict[str, type[Plugin]]:
    """The installed plugins, the default ones first and in their order. A broken one is a warning."""
    plugins = {}
    for name in dict.fromkeys([*DEFAULT_PLUGINS, *sorted(installed())]):
        try:
            plugins[name] = find_plugin(name)
        except InputError as error:
            say(f"warning: {error}")
    return plugins


def _describe(name: str, plugin: type[Plugin]) -> Document:
    points = [point for point, methods in POINTS.items() if any(hasattr(plugin, each) for each in methods)]
    package = installed()[name].dist
    return {
        "name": name,
        "package": package.name if package else "",
        "default": name in DEFAULT_PLUGINS,
        "weight": DEFAULT_PLUGINS.get(name, 1) if "score" in points else None,
        "points": points,
        "arguments": list(_arguments(plugin.args_type())),
    }


def _arguments(shape: Any, parent: object = None, prefix: str = "") -> Iterator[Document]:
    """A table of arguments is listed key by key, with the values of its `parent` field's default."""
    for field in msgspec.structs.fields(shape) if hasattr(shape, "__struct_fields__") else ():
        name, default = prefix + field.encode_name, getattr(parent, field.name, default_of(field))
        if isinstance(default, msgspec.Struct):
            yield from _arguments(type(default), default, f"{name}.")
        else:
            required = default is msgspec.NODEFAULT
            yield {"name": name, "required": required, "default": None if required else plain(default)}


def _shown(argument: Document) -> str:
    if argument["default"] is None:
        return "(required)" if argument["required"] else "(unset)"
    return _as_toml(argument["default"])


def _as_toml(value: object) -> str:
    """On one line, which tomli-w cannot be told to do."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_as_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_toml, value))}]"
    return str(value) if isinstance(value, float) else json.dumps(value)
