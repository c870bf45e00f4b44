"""The taints that an administrator's DeviceTaintRules add to those that a driver publishes."""

from functools import cache

import structlog

from hostler import SnapshotView
from hostler.objects import DeviceClass, DeviceTaintRule, DeviceTaintSelector, Taint
from hostler_plugins.dynamic_resources.pools import Model
from hostler_plugins.dynamic_resources.selectors import CelMissing, SelectorError, compiled


class TaintRules:
    """The snapshot's rules as they bear on one pool."""

    def __init__(self, snapshot: SnapshotView, driver: str, pool: str) -> None:
        self._classes = snapshot.all(DeviceClass)
        self._rules = [
            spec
            for spec in (rule.spec for rule in snapshot.all(DeviceTaintRule).values())
            if spec.device_selector.driver in ("", driver) and spec.device_selector.pool in ("", pool)
        ]

    def taints(self, name: str, model: Model) -> tuple[Taint, ...]:
        return tuple(rule.taint for rule in self._rules if self._selects(rule.device_selector, name, model))

    def _selects(self, selector: DeviceTaintSelector, name: str, model: Model) -> bool:
        """As in Kubernetes, a missing class or an expression that fails selects nothing. One that cannot be
        evaluated here might select any device."""
        of_class = self._classes.get(selector.device_class_name)
        if selector.device not in ("", name) or (selector.device_class_name and of_class is None):
            return False
        expressions = (of_class.spec.selectors if of_class else ()) + selector.selectors
        try:
            return all(compiled(each.cel.expression).matches(model) for each in expressions)
        except CelMissing as error:
            _warn_once(str(error))
            return True
        except SelectorError:
            return False


@cache
def _warn_once(error: str) -> None:
    structlog.get_logger().warning("a DeviceTaintRule's selectors count as matching all devices", error=error)
