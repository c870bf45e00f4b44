"""The hook that drivers call: a method, with what the profile has put around it."""

import math

from hostler.engine.guards import BINDING, CHOOSING, Guard
from hostler.engine.hooks import Hook
from hostler.engine.meters import Meter
from hostler.framework.plugin import POINT_OF, Plugin
from hostler.framework.profile import PluginUse


class GuardedHook(Hook):
    """A hook with its plugin's guard. It `is_direct` if it is async and nothing need stand around its calls.

    It `may_ask_ahead` if pods do not bear on its answers, since each placement would outdate those. Few
    blocking functions are safe in several threads at once, so those need a concurrency that is set by name.
    """

    __slots__ = ("guard", "is_direct", "may_ask_ahead")

    def __init__(
        self, use: PluginUse, plugin: Plugin, method: str, timeout_s: float, meter: Meter, guard: Guard
    ) -> None:
        super().__init__(use, plugin, method, timeout_s, meter)
        self.guard = guard
        has_slots = method in CHOOSING or (guard.is_limited and method in BINDING)
        self.is_direct = (
            self.is_async and self.timeout_s == math.inf and self.on_error == "fail" and not has_slots
        )
        is_declared = plugin.depends is not None and not plugin.depends.pods
        is_safe = self.is_async or (self.blocking and guard.is_limited)
        self.may_ask_ahead = is_declared and is_safe and POINT_OF.get(method) in ("filter", "score")
        guard.add(self)
