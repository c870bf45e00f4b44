"""Profiles, and the default one."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

import msgspec
from msgspec.structs import asdict, replace

from hostler.errors import InputError, did_you_mean
from hostler.framework.plugin import POINT_OF, POINTS, Plugin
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
    "NodeDeclaredFeatures": 1,
    "Gangs": 1,
    "DefaultBinder": 1,
}
"""kube-scheduler's plugins in its order, with their score weights; and Gangs, which pods must ask for.

The list serves every version: a plugin that a version lacks applies to no pod there.
"""

MAX_TOTAL_WEIGHT = 20_000_000
"""Of a profile's scorers, so that a node's total fits 32 bits."""

LAST_BINDER = "DefaultBinder"
"""It takes every pod, so a binder after it would never be asked."""


OnError = Literal["fail", "reject", "ignore"]
"""What a plugin's error does: fail the pod's attempt, rule out the nodes asked about, or nothing."""

_IF_REJECTING: dict[str, OnError] = {
    **dict.fromkeys(("pre_filter", "filter", "filter_nodes"), "reject"),
    **dict.fromkeys(("post_filter", "pre_score", "score", "score_nodes"), "ignore"),
    **dict.fromkeys(("reserve", "permit", "pre_bind"), "fail"),
}
"""The methods whose errors can be tolerated, and what "reject" comes to in each."""


class PluginUse(msgspec.Struct, frozen=True):
    """A plugin as one profile uses it. `args` is an instance of its arguments' type.

    `on_error` and `concurrency` are None unless the profile sets them for this plugin.
    """

    name: str
    plugin: type[Plugin]
    args: Any
    weight: int = 1
    on_error: OnError | None = None
    concurrency: int | None = None

    def __post_init__(self) -> None:
        if self.on_error not in (None, *(valid := get_args(OnError))):
            raise InputError(
                f"on_error of {self.name} must be one of {', '.join(valid)}, not {self.on_error!r}"
            )
        if self.concurrency is not None:
            _check_concurrency(f"the concurrency of {self.name}", self.concurrency)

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

    def on_error_in(self, method: str) -> OnError:
        if method not in _IF_REJECTING:
            return "fail"
        if self.on_error is None:
            return "ignore" if POINT_OF[method] in self.plugin.optional_at(self.args) else "fail"
        return _IF_REJECTING[method] if self.on_error == "reject" else self.on_error


def _check_concurrency(what: str, value: object) -> None:
    if type(value) is not int or value < 1:
        raise InputError(f"{what} must be a whole number from 1 up, not {value!r}")


def _name_of(plugin: str | type[Plugin]) -> str:
    if isinstance(plugin, str):
        return plugin.rpartition(":")[2]
    if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
        raise InputError(f"{plugin!r} is not a subclass of hostler.Plugin")
    return plugin.__name__


class Profile(msgspec.Struct, frozen=True, kw_only=True):
    """A scheduler name, and the plugins that decide for it. Start from `default`, or from `load_config`.

    `plugin_timeout_s` is the deadline of each async or blocking call, and `plugin_concurrency` the most calls
    at once that each plugin gets while nodes are chosen.
    """

    name: str = "hostler"
    plugins: tuple[PluginUse, ...] = ()
    points: dict[str, tuple[str, ...]] = {}
    """The names to run at a point, where those are not all that serve it, in order."""
    plugin_timeout_s: float = 5.0
    plugin_concurrency: int = 128

    def __post_init__(self) -> None:
        _check_concurrency("plugin_concurrency", self.plugin_concurrency)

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
        self,
        plugin: str | type[Plugin],
        args: Mapping[str, Any] | None = None,
        *,
        weight: int | None = None,
        on_error: OnError | None = None,
        concurrency: int | None = None,
    ) -> "Profile":
        """A profile with one more plugin, or with new arguments or options for one that it has.

        `on_error` says whether its errors fail the pod's attempt, reject the nodes that it was asked about,
        or are ignored. `concurrency` replaces `plugin_concurrency`, and limits its calls for bindings too.

        A new plugin comes last, except that DefaultBinder, which takes every pod, stays behind it.
        Raises `InputError`.
        """
        by_name, points = {use.name: use for use in self.plugins}, self.points
        known = by_name.get(_name_of(plugin))
        if known and args is None and plugin in (known.name, known.plugin):
            use = known
        else:
            use = PluginUse.of(plugin, args)
            use = replace(known, plugin=use.plugin, args=use.args) if known else use
        if not known:
            points = {point: (*names, use.name) for point, names in points.items()}
            if use.serves("bind"):
                binders = [*(other.name for other in self.at("bind")), use.name]
                points["bind"] = tuple(sorted(binders, key=lambda name: name == LAST_BINDER))
        options = {"weight": weight, "on_error": on_error, "concurrency": concurrency}
        changes: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        by_name[use.name] = PluginUse(**(asdict(use) | changes))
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
