"""The profiles' say in how pods wait: whether they may, in what order, with whom, and until what."""

from typing import Any

import msgspec
import structlog

from hostler.engine.engine import Engine, Engines
from hostler.engine.errors import PluginError
from hostler.engine.feasibility import PluginStatus
from hostler.framework.cycle_state import CycleState
from hostler.framework.events import Change, Event
from hostler.framework.plugin import Plugin
from hostler.scheduling.outcomes import Decision
from hostler.snapshot.pod_info import PodInfo, PodTemplate

_log = structlog.get_logger()

GroupKey = tuple[str, str, str]
"""The profile, the plugin and its name for the group."""


class Group(msgspec.Struct, frozen=True):
    """Pods that a plugin places together."""

    key: GroupKey
    pods: list[PodInfo]

    @property
    def plugin(self) -> str:
        return self.key[1]


class QueueRules:
    """All profiles share one queue, which the first profile's sort orders.

    A plugin's failure holds that pod back, or with `raises` is raised as `PluginError`.
    Unless plugins may `dispatch`, the sort alone gives the order.
    """

    def __init__(self, engines: Engines, *, raises: bool = False, dispatch: bool = True) -> None:
        self.dispatchers = {e.profile.name: e.dispatcher.plugin for e in engines if dispatch and e.dispatcher}
        self._engines, self._state, self._raises = engines, CycleState(), raises
        self._gates = {engine: engine.plans.hooks_at("pre_enqueue", "pre_enqueue") for engine in engines}
        self._groupers = {engine: engine.plans.hooks_at("group", "group_of") for engine in engines}
        self._sorts = engines.first.plans.hooks_at("queue_sort", "sort_key")[-1:]
        self.is_by_priority = [hook.plugin for hook in self._sorts] == ["PrioritySort"]

    def admit(self, pod: PodInfo) -> tuple[Any, GroupKey | None] | Decision:
        """The pod's sort key and group, or the decision that it may not be tried yet."""
        engine = self._engines.of(pod)
        try:
            if held := self.gate(engine, pod):
                profile, plugins = engine.profile.name, frozenset([held[0]])
                return Decision(pod.pod, profile, message=held[1].message, plugins=plugins, gated=True)
            key = self._sorts[0].ask(pod, None, self._state) if self._sorts else 0
            return key, self.group(engine, pod)
        except PluginError as error:
            return self._failed(pod, error)

    def gate(self, engine: Engine, pod: PodInfo) -> PluginStatus | None:
        """What keeps the pod out of the queue, if anything does. Raises `PluginError`."""
        for hook in self._gates[engine]:
            answer = hook.ask(pod, None, self._state)
            if answer is not None and (status := hook.status(answer)):
                return hook.plugin, status
        return None

    def group(self, engine: Engine, pod: PodInfo) -> GroupKey | None:
        """Raises `PluginError`."""
        for hook in self._groupers[engine]:
            if (name := hook.ask(pod.template, None, self._state)) is not None:
                return engine.profile.name, hook.plugin, str(name)
        return None

    def backlog(self, pod: PodInfo) -> str | None:
        """The pod's profile, if a plugin dispatches its jobs."""
        profile = self._engines.of(pod).profile.name
        return profile if profile in self.dispatchers else None

    def unsortable(self, pod: PodInfo, error: Exception) -> Decision:
        return self._failed(pod, self._sorts[0].blame(error))

    def _failed(self, pod: PodInfo, error: PluginError) -> Decision:
        if self._raises:
            raise error
        return Decision(pod.pod, self._engines.of(pod).profile.name, message=str(error), error=True)

    def wakers(self, pod: PodInfo, names: frozenset[str]) -> list[Plugin | None]:
        """The plugins whose events could help the pod. None stands for a new node, which might help any."""
        plugins = self._engines.of(pod).plans.plugins
        return [plugins[name] for name in sorted(names) if name in plugins] or [None]

    @staticmethod
    def concerns(waker: Plugin | None, change: Change) -> bool:
        if waker is None or change.event is Event.NODE_ADDED:
            return change.event is Event.NODE_ADDED
        return waker.wakes_on is None or change.event in waker.wakes_on

    @staticmethod
    def helps(waker: Plugin | None, template: PodTemplate, change: Change) -> bool:
        try:
            return waker is None or waker.could_help(template, change)
        except Exception as error:
            _log.warning("a queueing hint failed", plugin=type(waker).__name__, error=repr(error))
            return True
