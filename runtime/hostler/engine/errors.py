"""Why a pod could not be placed."""


class SchedulingError(Exception):
    """A pod was not placed, and nothing was changed."""


class FilterFailed(SchedulingError):
    """The pod does not fit the node that was named."""

    def __init__(self, pod: str, node_name: str, plugin: str, reasons: tuple[str, ...]) -> None:
        super().__init__(f"pod {pod} does not fit node {node_name}: {plugin}: {', '.join(reasons)}")
        self.node_name, self.plugin, self.reasons = node_name, plugin, reasons


class NoNodePassed(SchedulingError):
    """The pod fits none of the nodes that were offered. The text is kube-scheduler's message."""


class PluginError(SchedulingError):
    """A plugin raised, gave an answer of the wrong shape or missed its deadline, so there is no verdict."""

    def __init__(self, plugin: str, method: str, problem: str) -> None:
        super().__init__(f"plugin {plugin} failed in {method}: {problem}")
        self.plugin, self.method = plugin, method


class DeadlineMissed(PluginError):
    """The call was given up. What it had started may still take effect."""
