"""A trace as Kubernetes objects. Each GPU is a device whose one capacity, in thousandths, pods consume."""

import json
from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from hostler import objects as k8s
from hostler.load.traces import MILLI_PER_GPU, Trace, TraceNode, TracePod
from hostler.objects import Object, ObjectMeta, Pod, Quantity, ResourceClaim
from hostler.workloads.metadata import controller_reference

NAMESPACE = "default"
_DRIVER = "gpu.nvidia.com"
_CAPACITY = "compute"
_MODEL = "productName"
_INDEX = "index"
_MODEL_LABEL = "nvidia.com/gpu.product"
_DEVICE_PREFIX = "gpu-"


def cluster_objects(trace: Trace) -> Iterator[Object]:
    """The nodes and their GPUs. A trace has no limit on the pods of a node, so neither have they."""
    yield k8s.DeviceClass(
        ObjectMeta(_DRIVER), k8s.DeviceClassSpec(_selecting(f'device.driver == "{_DRIVER}"'))
    )
    # GPUs that no attribute tells apart are quicker to search.
    indexed = any(_could_double_up(pod.gpu_count, pod.gpu_milli) for pod in trace.pods)
    for node in trace.nodes:
        yield node_object(node, {"pods": Quantity(len(trace.pods))})
        if node.gpu_count:
            yield _slice(node, indexed)


def node_object(node: TraceNode, other_room: k8s.ResourceList) -> k8s.Node:
    room = _amounts(node.cpu_milli, node.memory_mib) | other_room
    labels = {k8s.HOSTNAME_LABEL: node.name} | ({_MODEL_LABEL: node.model} if node.model else {})
    return k8s.Node(ObjectMeta(node.name, uid=node.name, labels=labels), status=k8s.NodeStatus(room, room))


def pod_objects(pod: TracePod) -> list[Object]:
    """The pod's claim, if it asks for GPUs, and then the pod.

    The claim stands as if made from a template, so that pods of one size have one spec and share answers.
    """
    meta = ObjectMeta(pod.name, namespace=NAMESPACE, uid=pod.name)
    spec = _spec(pod.cpu_milli, pod.memory_mib, bool(pod.gpu_count))
    if not pod.gpu_count:
        return [Pod(meta, spec)]
    made = Pod(
        meta, spec, k8s.PodStatus(resource_claim_statuses=(k8s.PodResourceClaimStatus("gpus", pod.name),))
    )
    owned = replace(meta, uid=f"{pod.name}/gpus", owner_references=(controller_reference(made),))
    return [ResourceClaim(owned, _claim_spec(pod.gpu_count, pod.gpu_milli, pod.models)), made]


def placed_objects(pod: TracePod, node_name: str, gpus: list[int]) -> list[Object]:
    """As `pod_objects`, once the pod is on that node with these of its GPUs."""
    taken = {_CAPACITY: Quantity(pod.gpu_milli)}
    results = tuple(
        k8s.AllocatedDevice(
            "gpus", _DRIVER, node_name, f"{_DEVICE_PREFIX}{index}", share_id=pod.name, consumed_capacity=taken
        )
        for index in gpus
    )
    here = k8s.NodeSelectorTerm(match_fields=(k8s.Requirement("metadata.name", "In", (node_name,)),))
    allocation = k8s.Allocation(k8s.AllocatedDevices(results), k8s.NodeSelector((here,)))
    status = k8s.ResourceClaimStatus(allocation, (k8s.ClaimConsumer("pods", pod.name, pod.name),))
    return [
        replace(obj, spec=replace(obj.spec, node_name=node_name))
        if isinstance(obj, Pod)
        else replace(obj, status=status)
        for obj in pod_objects(pod)
    ]


def gpu_indexes(claim: ResourceClaim) -> list[int]:
    """Which of its node's GPUs a claim has."""
    results = claim.status.allocation.devices.results if claim.status.allocation else ()
    return sorted(int(result.device.removeprefix(_DEVICE_PREFIX)) for result in results)


def _could_double_up(count: int, milli: int) -> bool:
    """Whether two of a request's shares would fit one GPU, which Kubernetes allows unless told not to."""
    return count > 1 and 2 * milli <= MILLI_PER_GPU


def _amounts(cpu_milli: int, memory_mib: int) -> k8s.ResourceList:
    return {"cpu": Quantity(f"{cpu_milli}m"), "memory": Quantity(f"{memory_mib}Mi")}


def _selecting(expression: str) -> tuple[k8s.DeviceSelector, ...]:
    return (k8s.DeviceSelector(k8s.CELSelector(expression)),)


def _slice(node: TraceNode, indexed: bool) -> k8s.ResourceSlice:
    attributes = {_MODEL: k8s.DeviceAttribute(string=node.model)}
    capacity = {_CAPACITY: k8s.DeviceCapacity(Quantity(MILLI_PER_GPU))}
    devices = tuple(
        k8s.Device(
            f"{_DEVICE_PREFIX}{index}",
            attributes | ({_INDEX: k8s.DeviceAttribute(index)} if indexed else {}),
            capacity,
            allow_multiple_allocations=True,
        )
        for index in range(node.gpu_count)
    )
    spec = k8s.ResourceSliceSpec(_DRIVER, k8s.ResourcePool(node.name), node.name, devices=devices)
    return k8s.ResourceSlice(metadata=ObjectMeta(node.name, uid=node.name), spec=spec)


@lru_cache(maxsize=4096)
def _spec(cpu_milli: int, memory_mib: int, has_gpus: bool) -> k8s.PodSpec:
    container = k8s.Container("main", "trace", k8s.Resources(_amounts(cpu_milli, memory_mib)))
    claims = (k8s.PodResourceClaim("gpus", resource_claim_template_name="gpus"),) if has_gpus else ()
    return k8s.PodSpec((container,), resource_claims=claims, priority=0)


@lru_cache(maxsize=4096)
def _claim_spec(count: int, milli: int, models: tuple[str, ...]) -> k8s.ResourceClaimSpec:
    allowed = f'device.attributes["{_DRIVER}"].{_MODEL} in {json.dumps(models, ensure_ascii=False)}'
    request = k8s.ExactDeviceRequest(
        _DRIVER,
        selectors=_selecting(allowed) if models else (),
        count=count,
        capacity=k8s.CapacityRequests({_CAPACITY: Quantity(milli)}),
    )
    apart = k8s.DeviceConstraint(distinct_attribute=f"{_DRIVER}/{_INDEX}")
    constraints = (apart,) if _could_double_up(count, milli) else ()
    return k8s.ResourceClaimSpec(k8s.DeviceClaim((k8s.DeviceRequest("gpus", request),), constraints))
