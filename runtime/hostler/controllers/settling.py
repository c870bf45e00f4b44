"""What controllers would soon do to typed objects, in one step, for commands that run none."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from hostler.controllers import budgets
from hostler.controllers.groups import PodGroups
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


def settle(objects: Iterable[Object]) -> list[Object]:
    """The objects in their order, with typed claims bound and typed budgets given a status.

    Volumes that were provisioned for it come last. Claims and budgets from a dump are left as they are.
    The objects should have the API server's defaults, as those that `manifests.load` reads do.
    """
    objects = list(objects)
    by_kind: dict[type[Object], dict[str, Any]] = defaultdict(dict)
    for obj in objects:
        by_kind[type(obj)][obj.key] = obj

    storage = Storage(by_kind[PersistentVolume], by_kind[StorageClass], by_kind[Node], by_kind[CSINode])
    typed_claims = [claim for claim in by_kind[PersistentVolumeClaim].values() if not claim.status.phase]
    changed: list[Object] = [*storage.newly_available()]
    changed += [obj for pair in storage.bindings(typed_claims) for obj in pair]

    if typed_budgets := [each for each in by_kind[PodDisruptionBudget].values() if budgets.was_typed(each)]:
        groups = PodGroups(budgets.covering(typed_budgets), by_kind[Pod].values())
        owners = {kind.__name__: by_kind[kind] for kind in budgets.SCALABLE_KINDS}
        changed += [budgets.with_status(each, groups.members(each.key), owners) for each in typed_budgets]

    if not changed:
        return objects
    return list({(type(obj), obj.key): obj for obj in (*objects, *changed)}.values())
