"""A `Config` as TOML that loads back equal."""

from typing import Any

import msgspec
import tomli_w

from hostler.framework.config.layout import VERSION, ProfileTable, usual_order
from hostler.framework.config.model import Config
from hostler.framework.config.rules import names_at
from hostler.framework.plugin import POINTS, Plugin
from hostler.framework.profile import DEFAULT_PLUGINS, PluginUse, Profile
from hostler.framework.registry import installed
from hostler.objects import Document


def to_toml(config: Config, *, whole: bool) -> str:
    """Each profile gets a ``[[profiles]]`` line. tomli_w would inline short ones, which nobody can add to."""
    tables = to_tables(config, whole=whole)
    profiles = [tomli_w.dumps({"profiles": profile}) for profile in tables.pop("profiles")]
    headed = (profile.replace("[profiles]", "[[profiles]]", 1) for profile in profiles)
    return "\n".join([tomli_w.dumps(tables), *headed])


def to_tables(config: Config, *, whole: bool) -> Document:
    """The file's data: with every value if `whole`, and otherwise only what differs from the defaults."""
    tables: Document = {"version": VERSION}
    for name in "settings", "leader_election", "client":
        if table := plain(getattr(config, name), whole):
            tables[name] = table
    return tables | {"profiles": [_profile(profile, whole) for profile in config.profiles]}


def plain(value: object, whole: bool = True) -> Any:
    """Plain data with no nulls, which TOML lacks."""
    return _pruned(msgspec.to_builtins(value, enc_hook=str, str_keys=True), None if whole else value)


def _pruned(data: Any, source: Any) -> Any:
    """`source` is what the data came from, if fields that have their defaults are to go too."""
    if isinstance(data, list | tuple):
        sources = source if isinstance(source, list | tuple) else [None] * len(data)
        return [_pruned(*pair) for pair in zip(data, sources, strict=True)]
    if not isinstance(data, dict):
        return data
    fields = msgspec.structs.fields(source) if isinstance(source, msgspec.Struct) else ()
    values = {field.encode_name: getattr(source, field.name) for field in fields}
    usual = {field.encode_name for field in fields if values[field.encode_name] == default_of(field)}
    kept = (key for key in data if data[key] is not None and key not in usual)
    return {key: _pruned(data[key], values.get(key)) for key in kept}


def default_of(field: msgspec.structs.FieldInfo) -> Any:
    """``msgspec.NODEFAULT`` if the field is required."""
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def _profile(profile: Profile, whole: bool) -> Document:
    names = [use.name for use in profile.plugins]
    kept = [name for name in DEFAULT_PLUGINS if name in names]
    from_defaults = not whole and names[: len(kept)] == kept and 2 * len(kept) > len(DEFAULT_PLUGINS)
    inherited = DEFAULT_PLUGINS if from_defaults else {}
    plugins: Document = {name: {"enabled": False} for name in inherited if name not in names}
    for use in profile.plugins:
        if (entry := _plugin(use, profile, whole)) or use.name not in inherited:
            plugins[use.name] = entry
    order = {point: first for point in POINTS if (first := _moved_first(profile, point))}
    head = ProfileTable(
        default_plugins=from_defaults,
        plugin_timeout_s=profile.plugin_timeout_s,
        plugin_concurrency=profile.plugin_concurrency,
    )
    table = {"scheduler_name": "", **plain(head, whole)}  # so that the name comes first
    table |= {"scheduler_name": profile.name, "plugins": plugins, "order": order}
    return {key: value for key, value in table.items() if value != {}}


def _plugin(use: PluginUse, profile: Profile, whole: bool) -> Document:
    off = [point for point in POINTS if use.serves(point) and use.name not in names_at(profile, point)]
    shows_weight = (whole and use.serves("score")) or use.weight != DEFAULT_PLUGINS.get(use.name, 1)
    table = {
        "use": None if (source := _source(use.plugin)) == use.name else source,
        "disabled_at": off,
        "weight": shows_weight and use.weight,
        "on_error": use.on_error,
        "concurrency": use.concurrency,
        "args": plain(use.args, whole),
    }
    return {key: value for key, value in table.items() if value}


def _source(plugin: type[Plugin]) -> str:
    """Its entry point's name, or else ``module:Class``."""
    for name, entry in installed().items():
        if entry.attr == plugin.__name__ and plugin.__module__.startswith(entry.module):
            return name
    return f"{plugin.__module__}:{plugin.__qualname__}"


def _moved_first(profile: Profile, point: str) -> list[str]:
    """The fewest plugins to name at the point, with the rest following in their usual order."""
    wanted, usual = names_at(profile, point), usual_order(list(profile.plugins), point)
    count = 0
    while wanted[count:] != [name for name in usual if name in wanted[count:]]:
        count += 1
    return wanted[:count]
