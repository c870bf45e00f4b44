"""Other versions of Kubernetes than 1.34: the oldest itself, and later ones' features behind their gates."""

import anyio
import pytest

from hostler import Scheduler, Service, Settings
from hostler.actors import release
from hostler.cluster.kubernetes import KubernetesCluster
from hostler.objects import HOSTNAME_LABEL, Pod, ResourceClaim, ResourceSlice
from hostler.testing import make_node, make_pod
from tests.cluster.control_plane import OLDEST, ControlPlane
from tests.cluster.test_devices import CLAIMS, create, is_bound, settled
from tests.plugins.dynamic_resources.builders import (
    DRIVER,
    asks,
    devices,
    given,
    make_claim,
    make_class,
    make_slice,
    user,
    want,
)

GPU = "example.com/gpu"
GATES = {"DRAExtendedResource": True, "DRADeviceBindingConditions": True}


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(GATES) as plane:
        plane.create([make_class(extendedResourceName=GPU)])
        yield plane


@pytest.fixture
async def live(plane):
    async with (
        KubernetesCluster.connect(plane.kubeconfig) as cluster,
        Scheduler(cluster, settings=Settings(initial_backoff_s=0.1)) as scheduler,
    ):
        assert scheduler.settings.feature_gates == GATES
        yield cluster


async def test_a_claim_is_made_for_an_extended_resource(plane, live):
    pod = make_pod(
        "p",
        scheduler_name="hostler",
        containers=[{"name": "c", "image": "i", "resources": {"limits": {GPU: 2}}}],
    )
    await create(plane, [make_node("two"), make_slice("two", devices(2)), pod])
    bound = (await settled(live, Pod, ["p"], is_bound))["p"]
    claim = await live.get(
        ResourceClaim, bound.sibling_key(bound.status.extended_resource_claim_status.resource_claim_name)
    )
    assert (given(claim), claim.status.reserved_for[0].uid) == ("d0 d1", claim.metadata.controller.uid)


async def test_the_binding_waits_for_the_driver_and_a_failed_allocation_is_made_anew(plane, live):
    def report(condition):
        true = {
            "type": condition,
            "status": "True",
            "reason": "Test",
            "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }
        status = {"devices": [{"driver": DRIVER, "pool": "slow", "device": "d0", "conditions": [true]}]}
        plane.request("PATCH", f"{CLAIMS}/q/status", {"status": status})

    def is_waiting(claim):
        return claim.status.reserved_for and not claim.status.devices

    fields = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]}
    await create(plane, [make_node("slow"), make_slice("slow", devices(1, fields=fields)), make_claim("q")])
    await create(
        plane, [user("q", scheduler_name="hostler", node_selector={"kubernetes.io/hostname": "slow"})]
    )
    for condition in "Broken", "Attached":
        claim = (await settled(live, ResourceClaim, ["q"], is_waiting))["q"]
        assert claim.status.allocation.allocation_timestamp
        assert not is_bound(await live.get(Pod, "default/q"))
        await anyio.to_thread.run_sync(report, condition)
    await settled(live, Pod, ["q"], is_bound)


async def test_a_service_follows_an_upgrade_from_the_oldest(monkeypatch):
    """That serves devices in an older form, and after the upgrade only in the new one."""
    monkeypatch.setattr(release, "_POLL_S", 0.2)
    head = {"apiVersion": "resource.k8s.io/v1beta1", "metadata": {"name": "old"}}
    listed = [{"name": name, "basic": {"attributes": {"big": {"bool": name == "y"}}}} for name in "xy"]
    pool = {"name": "old", "resourceSliceCount": 1}
    request = {
        "name": "r",
        "deviceClassName": "old",
        "selectors": [{"cel": {"expression": f'device.attributes["{DRIVER}"].big'}}],
    }
    documents = [
        ("deviceclasses", head | {"kind": "DeviceClass", "spec": {}}),
        (
            "resourceslices",
            head
            | {
                "kind": "ResourceSlice",
                "spec": {"driver": DRIVER, "nodeName": "n", "pool": pool, "devices": listed},
            },
        ),
        (
            "namespaces/default/resourceclaims",
            head | {"kind": "ResourceClaim", "spec": {"devices": {"requests": [request]}}},
        ),
    ]
    flags = ["--runtime-config=resource.k8s.io/v1beta1=true"]
    with ControlPlane({"DynamicResourceAllocation": True}, flags, version=OLDEST) as plane:
        async with (
            KubernetesCluster.connect(plane.kubeconfig) as cluster,
            Service(cluster, listener=None, leader_elect=False) as service,
        ):
            for path, document in documents:
                await cluster.request("POST", f"/apis/{head['apiVersion']}/{path}", document)
            await create(plane, [make_node("n"), user("old", scheduler_name="hostler")])
            await settled(cluster, Pod, ["old"], is_bound)
            assert given(await cluster.get(ResourceClaim, "default/old")) == "y"
            assert (await cluster.list(ResourceSlice)).items[0].spec.devices[1].attributes
            assert service.statistics().kubernetes_version == OLDEST

            stuck = make_pod("stuck", scheduler_name="hostler", node_selector={HOSTNAME_LABEL: "t"})
            await create(plane, [make_node("t", taints=["k=v"]), stuck])
            await settled(cluster, Pod, ["stuck"], says("untolerated taint {k: v}"))
            plane.version, flags[:] = "", []
            await anyio.to_thread.run_sync(plane.restart_api_server)
            await settled(cluster, Pod, ["stuck"], says("untolerated taint(s)"))
            assert service.statistics().kubernetes_version == "1.34"
            await create(
                plane,
                [make_claim("new", asks(want(deviceClassName="old"))), user("new", scheduler_name="hostler")],
            )
            await settled(cluster, Pod, ["new"], is_bound)
            assert given(await cluster.get(ResourceClaim, "default/new")) == "x"


def says(text):
    return lambda pod: any(text in condition.message for condition in pod.status.conditions)
