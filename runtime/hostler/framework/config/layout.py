"""The TOML format. People store these files, so version 1 must stay readable for good."""

import importlib.util
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from hostler.errors import InputError, did_you_mean
from hostler.framework.config.model import Client, Config, LeaderElection
from hostler.framework.config.rules import arranged
from hostler.framework.plugin import POINTS, Plugin
from hostler.framework.profile import DEFAULT_PLUGINS, LAST_BINDER, OnError, PluginUse, Profile
from hostler.framework.registry import find_plugin
from hostler.framework.settings import Count, Seconds, Settings
from hostler.framework.strict import convert, under
from hostler.manifests.problems import FieldError

VERSION = 1


class PluginTable(msgspec.Struct, frozen=True, kw_only=True):
    """A plugin to add, change or switch off."""

    use: str = ""
    enabled: bool = True
    disabled_at: tuple[str, ...] = ()
    weight: Annotated[int, msgspec.Meta(ge=1)] | None = None
    on_error: OnError | None = None
    concurrency: Count | None = None
    args: dict[str, Any] = {}


class ProfileTable(msgspec.Struct, frozen=True, kw_only=True):
    """A scheduler name, and the plugins that decide for the pods that name it."""

    scheduler_name: Annotated[str, msgspec.Meta(min_length=1)] = Profile().name
    default_plugins: bool = True
    plugin_timeout_s: Seconds = Profile().plugin_timeout_s
    plugin_concurrency: Count = Profile().plugin_concurrency
    plugins: dict[str, PluginTable] = {}
    order: dict[str, tuple[str, ...]] = {}


class ConfigFile(msgspec.Struct, frozen=True, kw_only=True):
    """Hostler's configuration."""

    version: int
    settings: Settings = Settings()
    leader_election: LeaderElection = LeaderElection()
    client: Client = Client()
    profiles: Annotated[tuple[ProfileTable, ...], msgspec.Meta(min_length=1)] = (ProfileTable(),)


def from_tables(data: Mapping[str, Any], folder: Path | None) -> Config:
    """`folder` is where the file lies, and its plugins' modules may. Raises `FieldError`."""
    version = data.get("version")
    if version is None:
        raise FieldError("version", f"missing; start the file with the line version = {VERSION}")
    if isinstance(version, int) and version != VERSION:
        raise FieldError("version", f"this release cannot read version {version}, only {VERSION}")
    file, profiles = convert(ConfigFile, data), []
    for position, table in enumerate(file.profiles):
        with under(f"profiles[{position}]"):
            profiles.append(_profile(table, folder))
    return Config(
        profiles=profiles, settings=file.settings, leader_election=file.leader_election, client=file.client
    )


def usual_order(uses: list[PluginUse], point: str) -> list[str]:
    """The order at a point that the ``order`` table does not mention."""
    names = [use.name for use in uses if use.serves(point)]
    return sorted(names, key=lambda name: point == "bind" and name == LAST_BINDER)


def _profile(table: ProfileTable, folder: Path | None) -> Profile:
    tables = dict.fromkeys(DEFAULT_PLUGINS if table.default_plugins else (), PluginTable()) | table.plugins
    uses = []
    for name, entry in tables.items():
        with under(f"plugins.{name}"):
            use = _use(name, entry, folder)
        if entry.enabled:
            uses.append(use)
    order = {
        point: [name for name in usual_order(uses, point) if point not in tables[name].disabled_at]
        for point in POINTS
    }
    for point, first in table.order.items():
        with under(f"order.{point}"):
            _check_point(point)
            for name in first:
                if name not in order[point]:
                    raise InputError(f"{name!r} does not run at {point}{did_you_mean(name, order[point])}")
        order[point] = list(dict.fromkeys([*first, *order[point]]))
    return Profile(
        name=table.scheduler_name,
        plugins=tuple(uses),
        points=arranged(uses, order),
        plugin_timeout_s=table.plugin_timeout_s,
        plugin_concurrency=table.plugin_concurrency,
    )


def _use(name: str, entry: PluginTable, folder: Path | None) -> PluginUse:
    if ":" in name:
        raise InputError(f'give the table a plain name, and write use = "{name}" in it')
    plugin = _find(entry.use or name, folder)
    with under("args"):
        args = convert(plugin.args_type(), entry.args)
    with under("disabled_at"):
        for point in entry.disabled_at:
            _check_point(point)
    use = PluginUse(
        name, plugin, args, entry.weight or DEFAULT_PLUGINS.get(name, 1), entry.on_error, entry.concurrency
    )
    if entry.weight and not use.serves("score"):
        raise FieldError("weight", "the plugin does not score")
    return use


def _check_point(point: str) -> None:
    if point not in POINTS:
        raise InputError(f"{point!r} is not an extension point{did_you_mean(point, POINTS)}")


def _find(name: str, folder: Path | None) -> type[Plugin]:
    top = name.partition(":")[0].partition(".")[0]
    if folder is None or ":" not in name or not top.isidentifier():
        return find_plugin(name)
    beside = [path for path in (folder / top / "__init__.py", folder / f"{top}.py") if path.is_file()]
    if not beside:
        return find_plugin(name)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that nothing in the folder hides an installed module
    importlib.invalidate_caches()
    spec = importlib.util.find_spec(top)
    if spec and not (spec.origin and Path(spec.origin).resolve() == beside[0].resolve()):
        raise InputError(f"{beside[0]} is hidden by another module called {top} ({spec.origin}); rename it")
    return find_plugin(name)
