"""What a scheduler follows on a real API server: with kube-scheduler's roles, and without finished pods."""

import anyio
import pytest
from structlog.testing import capture_logs

from hostler import KubernetesCluster, Scheduler, Service
from hostler.actors import informer
from hostler.objects import Pod
from hostler.service.events import PodFinished
from hostler.testing import make_node, make_pod
from tests.cluster.serving import PODS
from tests.cluster.test_devices import create, is_bound, settled
from tests.plugins.dynamic_resources.builders import devices, make_claim, make_class, make_slice, user

RBAC = "rbac.authorization.k8s.io"


def ours(name, **fields):
    return make_pod(name, scheduler_name="hostler", **fields)


def finish(plane, name, phase="Succeeded"):
    plane.request("PATCH", f"{PODS}/{name}/status", {"status": {"phase": phase}})


async def test_finished_pods_are_followed_only_for_a_reader_of_events(control_plane, cluster):
    running = [ours(name, cpu=1, node_name="n") for name in ("early", "unread", "read")]
    await create(control_plane, [make_node("n", cpu=2), *running, ours("next", cpu=1)])
    finish(control_plane, "early")
    async with Service(cluster, listener=None, leader_elect=False) as service:
        known = service.scheduler.inspection.known(Pod)
        assert "default/early" not in known
        finish(control_plane, "unread", "Failed")
        await settled(cluster, Pod, ["next"], is_bound)
        assert "default/unread" not in known

        events = service.events()
        finish(control_plane, "read")
        with anyio.fail_after(30):
            event = await anext(event async for event in events if event.pod.name != "next")
        assert (type(event), event.pod.name, event.succeeded) == (PodFinished, "read", True)
        listed = (await service.list_pods()).events
        finished = {each.pod.name: each.succeeded for each in listed if isinstance(each, PodFinished)}
        assert finished == {"early": True, "unread": False, "read": True}


@pytest.mark.parametrize("withheld", ["resourceslices", "resourceclaims"])
async def test_a_forbidden_optional_api_is_off_until_it_is_allowed(control_plane, withheld, monkeypatch):
    """The roles are kube-scheduler's as on a server that has no device API, or only part of it."""
    monkeypatch.setattr(informer, "_ASK_AGAIN_S", 0.2)
    plane, name = control_plane, f"without-{withheld}"
    roles = [f"/apis/{RBAC}/v1/clusterroles/system:{each}-scheduler" for each in ("kube", "volume")]
    rules = [rule for role in roles for rule in plane.request("GET", role)["rules"]]
    head = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": name}],
    }
    fewer = [rule for rule in rules if withheld not in rule["resources"]]
    plane.create(
        [head | {"kind": "ClusterRole", "rules": fewer}, head | {"kind": "ClusterRoleBinding"} | binding]
    )
    plane.request("DELETE", "/apis/resource.k8s.io/v1/deviceclasses")
    plane.create([make_node(name), make_class(), make_slice(name, devices(1)), make_claim(name)])
    plane.create([ours("plain"), user(name, scheduler_name="hostler")])

    kubeconfig = plane.write_kubeconfig(name, {"token": plane.token, "as": name})
    with capture_logs() as logs:
        async with KubernetesCluster.connect(kubeconfig) as cluster, Scheduler(cluster):
            (note,) = (each for each in logs if each["log_level"] == "warning" and "why" in each)
            assert withheld in note["why"]
            await settled(cluster, Pod, ["plain"], is_bound)
            waiting = await settled(cluster, Pod, [name], lambda pod: pod.status.condition("PodScheduled"))
            assert not is_bound(waiting[name])

            plane.request("PATCH", f"/apis/{RBAC}/v1/clusterroles/{name}", {"rules": rules})
            await settled(cluster, Pod, [name], is_bound)
