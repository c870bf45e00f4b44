"""Why a pod could not be placed."""

from collections import Counter
from collections.abc import Mapping

import msgspec


class NodeRejection(msgspec.Struct, frozen=True, gc=False):
    """The first plugin that ruled a node out, and why. If it is `resolvable`, removing pods might help.

    `plugin` is empty where the pod has a field that Hostler cannot honour.
    """

    plugin: str
    reasons: tuple[str, ...]
    resolvable: bool


class SchedulingError(Exception):
    """A pod was not placed, and nothing was changed."""


class FilterFailed(SchedulingError):
    """The pod does not fit the node that was named."""

    def __init__(self, pod: str, node_name: str, plugin: str, reasons: tuple[str, ...]) -> None:
        super().__init__(f"pod {pod} does not fit node {node_name}: {plugin}: {', '.join(reasons)}")
        self.node_name, self.plugin, self.reasons = node_name, plugin, reasons


class NoNodePassed(SchedulingError):
    """The pod fits none of the nodes that were offered. The text is kube-scheduler's message.

    `pod` is its key. `nodes` has the rejection of each node that was offered, by name, and `reasons` the
    number of those nodes for each reason.
    """

    def __init__(
        self, message: str = "", pod: str = "", nodes: Mapping[str, NodeRejection] | None = None
    ) -> None:
        super().__init__(message)
        self.pod = pod
        self.nodes: Mapping[str, NodeRejection] = nodes or {}

    @property
    def reasons(self) -> dict[str, int]:
        return dict(Counter(reason for each in self.nodes.values() for reason in each.reasons))


class GroupRefused(SchedulingError):
    """Not all pods of a group fit, so none was placed.

    `pods` has the message of each that did not fit, by key. It is empty if the group's plugin refused the
    group as a whole, and the text says why.
    """

    def __init__(self, message: str, pods: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.pods: Mapping[str, str] = pods or {}


class PodGated(SchedulingError):
    """A ``pre_enqueue`` plugin holds the pod back, as for its ``spec.schedulingGates``."""

    def __init__(self, pod: str, plugin: str, reasons: tuple[str, ...]) -> None:
        super().__init__(f"pod {pod} is gated: {plugin}: {', '.join(reasons)}")
        self.pod, self.plugin, self.reasons = pod, plugin, reasons


class PluginError(SchedulingError):
    """A plugin raised, gave an answer of the wrong shape or missed its deadline, so there is no verdict."""

    def __init__(self, plugin: str, method: str, problem: str) -> None:
        super().__init__(f"plugin {plugin} failed in {method}: {problem}")
        self.plugin, self.method = plugin, method


class Unanswered(PluginError):
    """The plugin hangs: this call missed its deadline, or was not made because earlier ones did."""


class DeadlineMissed(Unanswered):
    """The call was given up. What it had started may still take effect."""
