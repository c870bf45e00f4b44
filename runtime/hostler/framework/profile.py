"""Profiles, and the default one."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from hostler.errors import InputError, did_you_mean
from hostler.framework.plugin import POINTS, Plugin
from hostler.framework.registry import find_plugin
from hostler.framework.strict import convert
from hostler.manifests.problems import FieldError

DEFAULT_PLUGINS = {
    "SchedulingGates": 1,
    "PrioritySort": 1,
    "NodeUnschedulable": 1,
    "NodeName": 1,
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "NodePorts": 1,
    "NodeResourcesFit": 1,
    "VolumeRestrictions": 1,
    "NodeVolumeLimits": 1,
    "VolumeBinding": 1,
    "VolumeZone": 1,
    "PodTopologySpread": 2,
    "InterPodAffinity": 2,
    "DynamicResources": 2,
    "DefaultPreemption": 1,
    "NodeResourcesBalancedAllocation": 1,
    "ImageLocality": 1,
    "Gangs": 1,
    "DefaultBinder": 1,
}
"""kube-scheduler's plugins in its order, with their score weights; and Gangs, which pods must ask for."""

MAX_TOTAL_WEIGHT = 20_000_000
"""Of a profile's scorers, so that a node's total fits 32 bits."""

LAST_BINDER = "DefaultBinder"
"""It takes every pod, so a binder after it would never be asked."""


class PluginUse(msgspec.Struct, frozen=True):
    """A plugin as one profile uses it. `args` is an instance of its arguments' type."""

    name: str
    plugin: type[Plugin]
    args: Any
    weight: int = 1

    @classmethod
    def of(
        cls, plugin: str | type[Plugin], args: Mapping[str, Any] | None = None, weight: int = 1
    ) -> "PluginUse":
        """Find a plugin and check its arguments. Raises `InputError`."""
        name, found = _name_of(plugin), find_plugin(plugin) if isinstance(plugin, str) else plugin
        try:
            return cls(name, found, convert(found.args_type(), dict(args or {})), weight)
        except FieldError as fault:
            raise fault.about(f"the arguments of {name}") from None

    def serves(self, point: str) -> bool:
        has_method = any(hasattr(self.plugin, method) for method in POINTS[point])
        return has_method and point not in self.plugin.idle_at(self.args)


def _name_of(plugin: str | type[Plugin]) -> str:
    if isinstance(plugin, str):
        return plugin.rpartition(":")[2]
    if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
        raise InputError(f"{plugin!r} is not a subclass of hostler.Plugin")
    return plugin.__name__


class Profile(msgspec.Struct, frozen=True, kw_only=True):
    """A scheduler name, and the plugins that decide for it. Start from `default`, or from `load_config`.

    `plugin_timeout_s` is the deadline of each async or blocking call.
    """

    name: str = "hostler"
    plugins: tuple[PluginUse, ...] = ()
    points: dict[str, tuple[str, ...]] = {}
    """The names to run at a point, where those are not all that serve it, in order."""
    plugin_timeout_s: float = 5.0

    @classmethod
    def default(cls, name: str = "hostler") -> "Profile":
        """The profile that decides as kube-scheduler does."""
        uses = (PluginUse.of(plugin, weight=weight) for plugin, weight in DEFAULT_PLUGINS.items())
        return cls(name=name, plugins=tuple(uses))

    def at(self, point: str) -> list[PluginUse]:
        """The plugins that run at an extension point, in order."""
        by_name = {use.name: use for use in self.plugins}
        return [by_name[name] for name in self.points.get(point, by_name) if by_name[name].serves(point)]

    def with_plugin(
        self, plugin: str | type[Plugin], args: Mapping[str, Any] | None = None, *, weight: int | None = None
    ) -> "Profile":
        """A profile with one more plugin, or with new arguments or a new weight for one that it has.

        A new plugin comes last, except that DefaultBinder, which takes every pod, stays behind it.
        Raises `InputError`.
        """
        by_name, points = {use.name: use for use in self.plugins}, self.points
        known = by_name.get(_name_of(plugin))
        if known and args is None and plugin in (known.name, known.plugin):
            use = known
        else:
            use = PluginUse.of(plugin, args, known.weight if known else 1)
        if not known:
            points = {point: (*names, use.name) for point, names in points.items()}
            if use.serves("bind"):
                binders = [*(other.name for other in self.at("bind")), use.name]
                points["bind"] = tuple(sorted(binders, key=lambda name: name == LAST_BINDER))
        by_name[use.name] = use if weight is None else replace(use, weight=weight)
        return replace(self, plugins=tuple(by_name.values()), points=points)

    def without(self, *names: str) -> "Profile":
        """A profile that lacks these plugins. Raises `InputError` for one that this one lacks too."""
        present = [use.name for use in self.plugins]
        for name in names:
            if name not in present:
                raise InputError(f"the profile has no plugin {name!r}{did_you_mean(name, present)}")
        return replace(
            self,
            plugins=tuple(use for use in self.plugins if use.name not in names),
            points={point: tuple(n for n in order if n not in names) for point, order in self.points.items()},
        )
