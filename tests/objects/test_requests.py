import pytest

from hostler.objects import Quantity, pod_requests
from hostler.testing import make_pod


def asks(cpu, **fields):
    return {"name": "main", "resources": {"requests": {"cpu": cpu}}, **fields}


def sidecar(cpu):
    return asks(cpu, restartPolicy="Always")


INFEASIBLE = {"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]}
SIZES = {
    "containers add": ({"containers": [asks(1), asks(2)]}, 3000),
    "rounded once": ({"containers": [asks("500u"), asks("500u")]}, 1),
    "largest init container": ({"cpu": 1, "init_containers": [asks(3), asks(2)]}, 3000),
    "a sidecar runs beside the rest": ({"cpu": 2, "init_containers": [sidecar(1)]}, 3000),
    "and beside later init containers": ({"cpu": 1, "init_containers": [sidecar(1), asks(3)]}, 4000),
    "but not earlier ones": ({"cpu": 1, "init_containers": [asks(3), sidecar(1)]}, 3000),
    "pod level, then overhead": (
        {"cpu": 1, "resources": {"requests": {"cpu": 4}}, "overhead": {"cpu": 1}},
        5000,
    ),
    "shrinking": ({"cpu": 1, "status": {"containerStatuses": [asks(2)]}}, 2000),
    "growing": ({"cpu": 3, "status": {"containerStatuses": [asks(2)]}}, 3000),
    "cannot grow": ({"cpu": 3, "status": {"containerStatuses": [asks(2)], **INFEASIBLE}}, 2000),
}


@pytest.mark.parametrize(("fields", "cpu_milli"), SIZES.values(), ids=SIZES)
def test_size(fields, cpu_milli):
    pod = make_pod(**fields)
    assert pod_requests(pod.spec, pod.status) == {"cpu": cpu_milli}


def test_stand_ins_replace_only_what_is_missing():
    spec = make_pod(cpu=0, resources={"requests": {"memory": 9}}).spec
    stand_ins = {"cpu": Quantity("100m"), "memory": Quantity(200)}
    assert pod_requests(spec, if_missing=stand_ins, pod_level=False) == {"cpu": 0, "memory": 200}
