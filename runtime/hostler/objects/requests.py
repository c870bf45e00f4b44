"""How much room a pod takes.

Amounts are whole numbers in scheduling units: milli-CPUs for ``cpu``, and bytes or counts for the rest.
They are summed exactly and rounded up once, at the end.
"""

from collections.abc import Mapping

from hostler.objects.features import DEFAULT_FEATURES, Features
from hostler.objects.pod import Container, PodSpec, PodStatus
from hostler.objects.quantity import ResourceList

Amounts = dict[str, int]


def amounts_of(resources: ResourceList) -> Amounts:
    return {name: amount.milli if name == "cpu" else amount.value for name, amount in resources.items()}


def pod_requests(
    spec: PodSpec,
    status: PodStatus | None = None,
    *,
    if_missing: ResourceList | None = None,
    pod_level: bool = True,
    features: Features = DEFAULT_FEATURES,
) -> Amounts:
    """The most that the pod needs at any time, from its first init container on.

    `status` matters while the pod is being resized. `if_missing` stands in for the requests that a
    container leaves out. With `pod_level` false, ``spec.resources`` is ignored.
    """
    if not features.has("InPlacePodVerticalScaling"):
        status = None
    total: Amounts = {}  # in billionths, until the last line
    start_up_peak: Amounts = {}
    for container in spec.init_containers:
        if container.is_sidecar:
            _add(total, _container_requests(container, status, if_missing))
        else:
            with_sidecars = dict(total)
            _add(with_sidecars, _container_requests(container, None, if_missing))
            _raise_to(start_up_peak, with_sidecars)
    for container in spec.containers:
        _add(total, _container_requests(container, status, if_missing))
    _raise_to(total, start_up_peak)
    if pod_level and features.has("PodLevelResources"):
        for name, amount in spec.resources.requests.items():
            if name in ("cpu", "memory") or name.startswith("hugepages-"):
                total[name] = amount.nano
    _add(total, spec.overhead)
    return {name: -(-nano // (10**6 if name == "cpu" else 10**9)) for name, nano in total.items()}


def _container_requests(
    container: Container, status: PodStatus | None, if_missing: ResourceList | None
) -> ResourceList:
    requests = container.resources.requests
    if status is not None:
        requests = _while_resizing(container, status)
    return if_missing | requests if if_missing else requests


def _while_resizing(container: Container, status: PodStatus) -> ResourceList:
    for actual in status.container_statuses + status.init_container_statuses:
        if actual.name == container.name and actual.resources is not None:
            resize = status.condition("PodResizePending")
            requests = {} if resize and resize.reason == "Infeasible" else dict(container.resources.requests)
            for name, amount in (*actual.resources.requests.items(), *actual.allocated_resources.items()):
                requests[name] = max(amount, requests.get(name, amount))
            return requests
    return container.resources.requests


def _add(total: Amounts, requests: ResourceList) -> None:
    for name, amount in requests.items():
        total[name] = total.get(name, 0) + amount.nano


def _raise_to(total: Amounts, floor: Mapping[str, int]) -> None:
    for name, nano in floor.items():
        total[name] = max(nano, total.get(name, 0))
