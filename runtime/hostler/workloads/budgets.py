"""Disruption budgets: which of them cover a pod, and whether they let it be evicted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from hostler.objects import Pod, PodDisruptionBudget, Selector
from hostler.objects.selector_index import SelectorIndex


class BudgetIndex:
    def __init__(self, budgets: Iterable[PodDisruptionBudget] = ()) -> None:
        self._by_namespace: dict[str, SelectorIndex[str]] = defaultdict(SelectorIndex)
        for budget in budgets:
            self.change(None, budget)

    def change(self, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None) -> bool:
        """Returns whether it may cover other pods now."""
        if old and new and old.spec.selector == new.spec.selector:
            return False
        if old:
            self._by_namespace[old.metadata.namespace or "default"].remove(old.key)
        if new:
            self._by_namespace[new.metadata.namespace or "default"].add(
                new.key, Selector.of(new.spec.selector)
            )
        return True

    def covering(self, pod: Pod) -> Sequence[str]:
        """The keys of the budgets that select it."""
        index = self._by_namespace.get(pod.metadata.namespace or "default")
        return index.matching(pod.metadata.labels) if index else ()


def needs_disruption(pod: Pod, budgets: Sequence[PodDisruptionBudget]) -> bool:
    """Whether evicting it takes one of the disruptions that its budget allows."""
    if not budgets or pod.finished or pod.status.phase == "Pending" or pod.metadata.deletion_timestamp:
        return False
    ready, status = pod.status.condition("Ready"), budgets[0].status
    if len(budgets) > 1 or ready is None or ready.status == "True":
        return True
    is_met = status.current_healthy >= status.desired_healthy > 0
    return not is_met and budgets[0].spec.unhealthy_pod_eviction_policy != "AlwaysAllow"


def eviction_refusal(pod: Pod, budgets: Sequence[PodDisruptionBudget]) -> str:
    """Why the Eviction API would turn the pod down under the budgets that cover it, or empty."""
    if not needs_disruption(pod, budgets):
        return ""
    if len(budgets) > 1:
        listed = ", ".join(sorted(budget.key for budget in budgets))
        return f"it has more than one disruption budget, which eviction refuses: {listed}"
    is_allowed = budgets[0].status.disruptions_allowed > 0
    return "" if is_allowed else f"disruption budget {budgets[0].key} allows no eviction"
