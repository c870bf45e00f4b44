"""The queues of the profile, of Volcano and of KAI, and ElasticQuotas.

Each source is a tree of its own. Unlike Kueue's, they state limits outright, leave other resources free, and
lend whatever the nodes have.
"""

import math
from collections import Counter
from collections.abc import Mapping

from hostler import SnapshotView
from hostler.objects import ElasticQuota, KaiQueue, Quantity, ResourceList, Selector, VolcanoQueue, amounts_of
from hostler_plugins.queues.args import GPU, QueuesArgs, QuotaArgs
from hostler_plugins.queues.tree import NO_QUOTA, Flavor, FlavorGroup, Queue, Quota, deepest_first, is_device

KINDS = VolcanoQueue, KaiQueue, ElasticQuota

NON_PREEMPTIBLE = "non-preemptible "
"""Before a resource's name: KAI keeps what such pods use within the guarantee, so they are charged it too."""

_ANY_NODE = Flavor()


def profile_queues(args: QueuesArgs) -> dict[str, Queue]:
    queues = {
        name: Queue(
            name,
            quotas={(quota.flavor, quota.resource): _quota_of(quota) for quota in each.quotas},
            weight=each.weight,
            reclaim=each.reclaim,
            preempt=each.preempt,
            is_strict=each.strict,
        )
        for name, each in args.queues.items()
    }
    flavors = tuple(Flavor(name, Selector.of(labels)) for name, labels in args.flavors.items())
    return _as_tree(queues, {name: each.parent for name, each in args.queues.items()}, flavors)


def _quota_of(args: QuotaArgs) -> Quota:
    def amount(quantity: Quantity | None, default: float) -> float:
        return default if quantity is None else amounts_of({args.resource: quantity})[args.resource]

    guarantee = amount(args.guarantee, 0)
    return Quota(guarantee, amount(args.limit, math.inf), guarantee - amount(args.lending_limit, guarantee))


def volcano_queues(snapshot: SnapshotView) -> dict[str, Queue]:
    queues, objects = {}, snapshot.all(VolcanoQueue)
    for name, obj in sorted(objects.items()):
        spec, is_open = obj.spec, obj.status.state in ("", "Open")
        queues[name] = Queue(
            name,
            source="Volcano",
            quotas=_quotas(spec.deserved, spec.capability, spec.guarantee.resource),
            weight=spec.weight,
            is_reclaimable=spec.reclaimable,
            is_strict=spec.dequeue_strategy == "fifo",
            problem="" if is_open else f"queue {name} is {obj.status.state}",
        )
    implied = "" if "root" not in objects else "root"  # Volcano makes that queue itself.
    parents = {
        name: obj.spec.parent if obj.spec.parent not in ("", "root") else implied
        for name, obj in objects.items()
    }
    return _as_tree(queues, parents | {"root": ""})


def kai_queues(snapshot: SnapshotView) -> dict[str, Queue]:
    queues, objects = {}, snapshot.all(KaiQueue)
    for name, obj in sorted(objects.items()):
        given = obj.spec.resources
        quotas = {
            ("", resource): Quota(*(math.inf if n < 0 else n * unit for n in (each.quota, each.limit)))
            for resource, each, unit in (
                (GPU, given.gpu, 1),
                ("cpu", given.cpu, 1),
                ("memory", given.memory, 10**6),
            )
        }
        quotas |= {
            ("", NON_PREEMPTIBLE + key[1]): Quota(math.inf, each.guarantee) for key, each in quotas.items()
        }
        queues[name] = Queue(name, source="KAI", quotas=quotas, weight=given.gpu.over_quota_weight)
    return _as_tree(queues, {name: obj.spec.parent_queue for name, obj in objects.items()})


def elastic_quotas(snapshot: SnapshotView) -> dict[str, Queue]:
    """By namespace. Together they may use no more than the sum of their minimums."""
    queues: dict[str, Queue] = {}
    for key, obj in sorted(snapshot.all(ElasticQuota).items()):
        queue = Queue(key, source="scheduler-plugins", quotas=_quotas(obj.spec.min, obj.spec.max, {}))
        if (first := queues.setdefault(namespace := key.partition("/")[0], queue)) is not queue:
            first.problem = f"namespace {namespace} has more than one ElasticQuota"
    minimums = Counter[str]()
    for obj in snapshot.all(ElasticQuota).values():
        minimums.update(amounts_of(obj.spec.min))
    for root in {queue.root for queue in _as_tree(queues, {}).values()}:
        root.term = "the pool of all ElasticQuotas"
        root.quotas = {("", name): Quota(amount, amount) for name, amount in minimums.items()}
    return queues


def _quotas(
    guarantee: ResourceList, limit: ResourceList, unlent: ResourceList
) -> dict[tuple[str, str], Quota]:
    least, most, kept = map(amounts_of, (guarantee, limit, unlent))
    return {
        ("", name): Quota(
            max(least.get(name, 0), kept.get(name, 0)), most.get(name, math.inf), kept.get(name, 0)
        )
        for name in {**least, **most, **kept}
    }


def _as_tree(
    queues: dict[str, Queue], parents: Mapping[str, str], flavors: tuple[Flavor, ...] = ()
) -> dict[str, Queue]:
    """Join them under one root. A parent that states no guarantee has the sum of its children's."""
    root = Queue("", "the cluster")
    for name, queue in queues.items():
        parent = queues.get(parent_name) if (parent_name := parents.get(name)) else root
        if parent is None or queue in parent.path():
            fault = "does not exist" if parent is None else "is below it"
            parent, queue.problem = root, f"{queue} names the parent {parent_name}, which {fault}"
        queue.parent = parent
    for queue in queues.values():
        if queue.parent and queue.source in ("Volcano", "KAI"):
            queue.parent.takes_pods = False
    keys = {key for queue in queues.values() for key in queue.quotas}
    guaranteed = {
        key[1] for q in queues.values() for key, each in q.quotas.items() if 0 < each.guarantee < math.inf
    }
    shared = (GPU,) if guaranteed else (GPU, "cpu", "memory")  # by weight, even if no quota names them
    by_flavor = frozenset(resource for flavor, resource in keys if flavor)
    plain = frozenset([*(resource for _, resource in keys), *shared]) - by_flavor
    groups = FlavorGroup(plain, (_ANY_NODE,)), FlavorGroup(by_flavor, (*flavors, _ANY_NODE))
    only_limited = [key for key in keys if guaranteed and key[1] not in guaranteed and not is_device(key[1])]
    stated = {
        queue: {key for key, quota in queue.quotas.items() if quota.guarantee} for queue in queues.values()
    }
    for queue in deepest_first(queues.values()):
        queue.groups, parent = groups, queue.parent or root
        for key in only_limited:  # To use such a resource is not to borrow.
            queue.quotas[key] = Quota(math.inf, queue.quotas.get(key, NO_QUOTA).limit)
        for key in queue.quotas.keys() - stated.get(parent, set()):
            parent.quotas[key] = parent.quotas.get(key, NO_QUOTA) + Quota(queue.quotas[key].guarantee, 0)
    return queues
