"""A workload's first pass through its reconciler, in which nothing is deleted and nothing waits.

It differs from a running cluster's in three ways. A Deployment makes only the replicas that it lacks, with no
surge. A StatefulSet makes all of its replicas at once. A typed CronJob makes one Job, as at its next time.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from hostler.manifests.inventory import Inventory
from hostler.objects import (
    KINDS,
    CronJob,
    Deployment,
    LimitRange,
    Node,
    Object,
    Pod,
    ReplicaSet,
    StatefulSet,
    from_data,
)
from hostler.objects.workloads import RollingUpdate, UpdateStrategy
from hostler.workloads.actions import Actions, Observed
from hostler.workloads.cron_jobs import job_of
from hostler.workloads.mutations import mutated
from hostler.workloads.ownership import Workload, address_of, owner_address
from hostler.workloads.reconcile import reconcile
from hostler.workloads.stateful_sets import unordered

_NO_SURGE = UpdateStrategy(rolling_update=RollingUpdate(max_surge=0))


def missing_objects(
    workload: Workload,
    inventory: Inventory,
    ranges: list[LimitRange],
    *,
    is_typed: bool,
    earlier: Object | None,
) -> Iterator[Object]:
    """The caller must add each object to the inventory before it asks for the next.

    `earlier` is the stored workload whose place a typed one takes, and `ranges` are its namespace's.
    """
    ownership, address = inventory.ownership, address_of(workload)
    if isinstance(workload, CronJob):
        if is_typed and not workload.spec.suspend and not ownership.children(address):
            yield job_of(workload)
            yield from _made(_actions(ownership.children(address)[0], inventory), inventory, ranges)
    elif isinstance(workload, Deployment):
        if ownership.absent_sets(workload):
            before = earlier if isinstance(earlier, Deployment) else workload
            before = _as_its_pods_show(workload, inventory) if is_typed and earlier is None else before
            yield from _made(_actions(before, inventory), inventory, ranges)
        yield from _deployment(workload, inventory, ranges)
    elif not isinstance(ownership.workloads.get(owner_address(workload)), Deployment):
        at_once = unordered(workload) if isinstance(workload, StatefulSet) else workload
        yield from _made(_actions(at_once, inventory), inventory, ranges)


def _actions(workload: Workload, inventory: Inventory) -> Actions:
    return reconcile(workload, Observed(inventory.ownership, inventory.of(Node)))


def _as_its_pods_show(typed: Deployment, inventory: Inventory) -> Deployment:
    """The Deployment itself, unless its newest pod plainly has another template."""
    pods = inventory.ownership.all_pods(address_of(typed))
    pod, own = max(pods, key=lambda pod: pod.metadata.creation_timestamp), typed.spec.template.spec
    running = {each.name: each for each in (*pod.spec.containers, *pod.spec.init_containers)}
    is_same = all(
        (stored := running.get(each.name))
        and stored.image == each.image
        and (each.resources.limits | each.resources.requests).items() <= stored.resources.requests.items()
        for each in (*own.containers, *own.init_containers)
    )
    made = mutated(Pod(spec=own), pod).spec
    if is_same and (made.affinity, made.node_selector) == (pod.spec.affinity, pod.spec.node_selector):
        return typed
    template = replace(typed.spec.template, spec=replace(pod.spec, node_name=""))
    return replace(typed, spec=replace(typed.spec, template=template, replicas=0))


def _deployment(deployment: Deployment, inventory: Inventory, ranges: list[LimitRange]) -> Iterator[Object]:
    ownership, address = inventory.ownership, address_of(deployment)
    if deployment.spec.strategy.type != "Recreate":
        deployment = replace(deployment, spec=replace(deployment.spec, strategy=_NO_SURGE))
    actions = _actions(deployment, inventory)
    for new in _made(actions, inventory, ranges):
        if not (isinstance(new, ReplicaSet) and not new.spec.replicas and ownership.children(address)):
            yield new
    for old, scaled in actions.update:
        if scaled.spec.replicas > old.spec.replicas:
            inventory.add(scaled)
    lacking = deployment.spec.replicas - sum(
        len(ownership.pods(address_of(each)).active) for each in ownership.children(address)
    )
    for replica_set in reversed(ownership.children(address)):
        for pod in _made(_actions(replica_set, inventory), inventory, ranges):
            if (lacking := lacking - 1) < 0:
                return
            yield pod


def _made(actions: Actions, inventory: Inventory, ranges: list[LimitRange]) -> Iterator[Object]:
    """Replicas share one spec where they can."""
    spec = None
    for each in actions.create:
        obj = each if isinstance(each, Object) else from_data(KINDS[each["kind"]], each)
        if obj.name and obj.key in inventory.of(type(obj)):
            continue
        if isinstance(obj, Pod):
            obj = mutated(obj, actions.like, ranges)
            if obj.spec is not spec:
                obj = replace(obj, spec=(spec := spec if obj.spec == spec else obj.spec))
        yield obj
