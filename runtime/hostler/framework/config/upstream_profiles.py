"""One profile of a KubeSchedulerConfiguration, merged with the defaults by kube-scheduler's rules.

``multiPoint`` changes the default list: a plugin named again keeps its place but takes the new weight, and
new ones go last. At each point, first come the plugins enabled both there and in that list, then the rest of
the list, then those enabled only there. ``*`` among the disabled drops the list.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from hostler.errors import did_you_mean
from hostler.framework.config.rules import PREPARED_BY, arranged
from hostler.framework.config.upstream_arguments import arguments
from hostler.framework.plugin import POINTS
from hostler.framework.profile import DEFAULT_PLUGINS, PluginUse, Profile
from hostler.framework.registry import find_plugin, installed
from hostler.framework.strict import camel, under
from hostler.manifests.problems import FieldError
from hostler.objects import Document

Note = Callable[[str], None]

_ALL = "multiPoint"
_KEYS = {point: camel(point) for point in POINTS if point != "group"}
_OF_POD_GROUPS = ("placementGenerate", "placementScore", "podGroupPostFilter")
_POD_GROUP_PLUGINS = ("GangScheduling", "PodGroupPodsCount", "TopologyPlacementGenerator")
_NO_POD_GROUPS = "has no effect: kube-scheduler's own pod groups are not supported"


class _Named(msgspec.Struct, frozen=True):
    name: str
    weight: Annotated[int, msgspec.Meta(ge=0)] | None = None


class _PluginSet(msgspec.Struct, frozen=True):
    enabled: tuple[_Named, ...] = ()
    disabled: tuple[_Named, ...] = ()

    def spares(self, name: str) -> bool:
        return not any(entry.name in (name, "*") for entry in self.disabled)


class _PluginConfig(msgspec.Struct, frozen=True):
    name: str
    args: Document = {}


class UpstreamProfile(msgspec.Struct, frozen=True):
    scheduler_name: str = ""
    percentage_of_nodes_to_score: int | None = None
    plugins: dict[str, _PluginSet | None] = {}
    plugin_config: tuple[_PluginConfig, ...] = ()


def to_profile(
    given: UpstreamProfile, extenders: Sequence[PluginUse], ignored: tuple[str, ...], note: Note
) -> Profile:
    """Raises `FieldError`."""
    if given.percentage_of_nodes_to_score:
        note("percentageOfNodesToScore has no effect: every node is scored")
    sets = {key: given.plugins.get(key) or _PluginSet() for key in (_ALL, *_KEYS.values())}
    for key in given.plugins:
        with under(f"plugins.{key}"):
            if key in _OF_POD_GROUPS:
                note(f"plugins.{key} {_NO_POD_GROUPS}")
                continue
            if key not in sets:
                raise FieldError("", f"unknown key{did_you_mean(key, sets)}")
            _check_names(sets[key], note)
            runnable = tuple(entry for entry in sets[key].enabled if not _is_of_pod_groups(entry.name))
            sets[key] = replace(sets[key], enabled=runnable)
    weights = {name: weight for name, weight in DEFAULT_PLUGINS.items() if sets[_ALL].spares(name)}
    weights |= {entry.name: entry.weight or 1 for entry in sets[_ALL].enabled}
    order = {point: _order_at(sets[key], list(weights)) for point, key in _KEYS.items()}
    weights |= {entry.name: entry.weight or 1 for entry in sets["score"].enabled}
    names = list(dict.fromkeys([*weights, *(name for at_point in order.values() for name in at_point)]))
    args = _arguments(given.plugin_config, names, note)
    uses = [PluginUse(name, find_plugin(name), args[name]) for name in names]
    uses = [replace(use, weight=weights.get(use.name, 1)) if use.serves("score") else use for use in uses]
    _fit_to_our_plugins(order, uses, sets, note)
    for point in POINTS:
        added = [use.name for use in extenders]
        order[point] = added + order[point] if point == "bind" else order[point] + added
    uses = [_ignoring(use, ignored) for use in uses if _runs(use, order)] + list(extenders)
    name = given.scheduler_name or "default-scheduler"
    return Profile(name=name, plugins=tuple(uses), points=arranged(uses, order))


def _is_of_pod_groups(name: str) -> bool:
    return name in _POD_GROUP_PLUGINS and name not in installed()


def _check_names(plugins: _PluginSet, note: Note) -> None:
    for position, entry in enumerate(plugins.enabled):
        if _is_of_pod_groups(entry.name):
            note(f"enabling {entry.name} {_NO_POD_GROUPS}")
            continue
        with under(f"enabled[{position}]"):
            if entry.name not in installed() and ":" not in entry.name:
                raise FieldError("", _not_installed(entry.name))
            find_plugin(entry.name)
            if any(earlier.name == entry.name for earlier in plugins.enabled[:position]):
                raise FieldError("", f"{entry.name} is enabled twice")
    for entry in plugins.disabled:
        if entry.name != "*" and entry.name not in installed():
            note(f"disabling {entry.name} has no effect: there is no such plugin")


def _not_installed(name: str) -> str:
    advice = "; Gangs, a default plugin, does its job" if name == "Coscheduling" else ""
    advice = advice or did_you_mean(name, installed())
    return f"no plugin called {name!r} is installed, and those written in Go do not run{advice}"


def _order_at(point: _PluginSet, everywhere: list[str]) -> list[str]:
    inherited = [name for name in everywhere if point.spares(name)]
    own = [entry.name for entry in point.enabled]
    return list(dict.fromkeys([*(name for name in own if name in inherited), *inherited, *own]))


def _fit_to_our_plugins(
    order: dict[str, list[str]], uses: list[PluginUse], sets: dict[str, _PluginSet], note: Note
) -> None:
    """Our plugins divide their work between the points in their own way, and ``group`` is ours alone."""
    order["group"] = [use.name for use in uses]
    for use in uses:
        for point, preparation in PREPARED_BY.items():
            if use.name not in order[point]:
                continue
            if not use.serves(point):
                if any(entry.name == use.name for entry in sets[point].enabled):
                    note(f"enabling {use.name} at {point} has no effect: it does nothing there")
            elif use.serves(preparation) and use.name not in order[preparation]:
                order[preparation].append(use.name)
                note(f"{use.name} runs at {camel(preparation)} too, because its {point} needs that")


def _runs(use: PluginUse, order: dict[str, list[str]]) -> bool:
    """Whether it is left at any point, or else is a plugin that only other plugins call."""
    served = [point for point in POINTS if use.serves(point)]
    return not served or any(use.name in order[point] for point in served)


def _arguments(configs: Sequence[_PluginConfig], names: list[str], note: Note) -> dict[str, Any]:
    args = {}
    for position, config in enumerate(configs):
        if any(earlier.name == config.name for earlier in configs[:position]):
            raise FieldError(f"pluginConfig[{position}]", f"{config.name} is configured twice")
        if config.name in names:
            with under(f"pluginConfig[{position}].args"):
                args[config.name] = arguments(config.name, config.args, note)
        else:
            note(f"the pluginConfig of {config.name} has no effect: the profile does not enable that plugin")
    for name in names:
        if name not in args:
            with under(f"pluginConfig[{name}].args"):
                args[name] = arguments(name, {}, note)
    return args


def _ignoring(use: PluginUse, ignored: tuple[str, ...]) -> PluginUse:
    """The resources that extenders look after replace those in NodeResourcesFit's arguments."""
    if use.name != "NodeResourcesFit" or not ignored:
        return use
    return replace(use, args=replace(use.args, ignored_resources=ignored))
