"""The volume controller's and the budget account's first pass, for programs that run no controllers."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from hostler.controllers.budgets import BudgetAccount, was_typed
from hostler.controllers.volumes import Storage
from hostler.objects import (
    CSINode,
    Node,
    Object,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PodDisruptionBudget,
    StorageClass,
)
from hostler.workloads.ownership import WORKLOADS, address_of


def settle(objects: Iterable[Object]) -> list[Object]:
    """Bind the claims and compute the PodDisruptionBudgets' status once, without running controllers.

    Returns the objects in their order, followed by any volumes provisioned for them. Claims that wait for a
    consumer stay unbound, and claims and budgets exported from a real cluster stay unchanged. The objects
    should have the API server's defaults, which `manifests.load` applies.
    """
    objects = list(objects)
    by_kind: dict[type[Object], dict[str, Any]] = defaultdict(dict)
    for obj in objects:
        by_kind[type(obj)][obj.key] = obj

    storage = Storage(by_kind[PersistentVolume], by_kind[StorageClass], by_kind[Node], by_kind[CSINode])
    typed_claims = [claim for claim in by_kind[PersistentVolumeClaim].values() if not claim.status.phase]
    changed: list[Object] = [*storage.newly_available()]
    changed += [obj for pair in storage.bindings(typed_claims) for obj in pair]

    owners = {address_of(each): each for kind in WORKLOADS for each in by_kind[kind].values()}
    account = BudgetAccount(by_kind[Pod], owners)
    typed = [each for each in by_kind[PodDisruptionBudget].values() if was_typed(each)]
    for budget in typed:
        account.budget_changed(None, budget)
    changed += map(account.counted, typed)

    if not changed:
        return objects
    return list({(type(obj), obj.key): obj for obj in (*objects, *changed)}.values())
