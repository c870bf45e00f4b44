import pytest

from hostler.objects import PersistentVolumeClaim, Pod, ResourceClaim, ResourceClaimTemplate, from_data
from hostler.testing import make_pod
from tests.controllers.stage import Stage, owned_by

DEVICES = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
TEMPLATE = from_data(ResourceClaimTemplate, {"metadata": {"name": "gpu"}, "spec": {"spec": DEVICES}})
SHARED = from_data(ResourceClaim, {"metadata": {"name": "shared"}, "spec": DEVICES})
STORAGE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
SCRATCH = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": STORAGE}}}]


def sharer(name):
    return make_pod(name, resource_claims=[{"name": "gpu", "resourceClaimName": "shared"}])


async def reserve(stage, pods):
    consumers = [{"resource": "pods", "name": pod.name, "uid": pod.metadata.uid} for pod in pods]
    allocation = {"devices": {"results": [{"request": "gpu", "driver": "d", "pool": "p", "device": "0"}]}}
    await stage.change(
        ResourceClaim, "shared", {"status": {"allocation": allocation, "reservedFor": consumers}}
    )


def holders(stage):
    status = stage.named(ResourceClaim)["shared"].status
    return status.allocation is not None, [each.name for each in status.reserved_for]


@pytest.mark.parametrize("template_first", [True, False])
async def test_claims_come_and_go_with_their_pod(nursery, template_first):
    pod = make_pod(volumes=SCRATCH, resource_claims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}])
    stage = await Stage().start(nursery)
    for obj in (TEMPLATE, pod) if template_first else (pod, TEMPLATE):
        stage.add([obj])
        await stage.settled()
    assert list(stage.named(PersistentVolumeClaim)) == ["pod-scratch"]
    assert [stage.objects(ResourceClaim)[0].name] == stage.objects(Pod)[0].claim_names()
    await stage.evict("pod")
    assert stage.objects(PersistentVolumeClaim) == stage.objects(ResourceClaim) == []


async def test_a_pod_that_comes_back_under_its_name_gets_a_claim_of_its_own(nursery):
    stage = await Stage([make_pod("web-0", volumes=SCRATCH, metadata=owned_by("StatefulSet", "web"))]).start(
        nursery
    )
    await stage.evict("web-0")
    (claim,), (pod,) = stage.objects(PersistentVolumeClaim), stage.objects(Pod)
    assert claim.metadata.controller.uid == pod.metadata.uid


async def test_the_last_pod_to_leave_a_claim_frees_its_devices(nursery):
    stage = await Stage([SHARED, sharer("a"), sharer("b")]).start(nursery)
    await reserve(stage, stage.objects(Pod))
    assert holders(stage) == (True, ["a", "b"])
    await stage.evict("a")
    assert holders(stage) == (True, ["b"])
    await stage.change(Pod, "b", {"status": {"phase": "Succeeded"}})
    assert holders(stage) == (False, [])


@pytest.mark.parametrize(
    ("dumped", "offline", "expected"),
    [(False, True, (False, [])), (True, False, (False, [])), (True, True, (True, ["a"]))],
)
async def test_a_reservation_for_an_absent_pod_stands_only_in_an_offline_dump(
    nursery, dumped, offline, expected
):
    stage = Stage([SHARED])
    if not dumped:
        await stage.start(nursery, offline=offline)
    await reserve(stage, [make_pod("a", metadata={"uid": "u"})])
    if dumped:
        await stage.start(nursery, offline=offline)
    assert holders(stage) == expected
