"""A drain read from a real API server, against what its Eviction API then allows."""

import json

import pytest

from hostler.cli import main
from hostler.testing import make_node
from tests.cluster.control_plane import ApiError
from tests.planning.plans import document, replica

BUDGETS = {
    "used-up": [({}, 1, 3)],
    "closed": [({}, 0, 3)],
    "broken": [({}, 0, 2)],
    "lenient": [({"unhealthyPodEvictionPolicy": "AlwaysAllow"}, 0, 2)],
    "doubled": [({}, 1, 3), ({}, 1, 3)],
}
"""For each app, its budgets: more of the spec, the evictions allowed, and the healthy pods that it wants."""


def test_budgets_block_what_the_eviction_api_refuses(fresh_control_plane, capsys):
    plane, pods = fresh_control_plane, "/api/v1/namespaces/default/pods"
    plane.create([make_node("a"), make_node("b")])
    readiness = {
        f"{app}-{index}": ready for app in BUDGETS for index, ready in enumerate(("False", "True", "True"))
    }
    for name, ready in readiness.items():
        owner = {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "name": "set",
            "uid": "set",
            "controller": True,
        }
        plane.create([replica(name, "a", app=name[:-2], metadata={"ownerReferences": [owner]})])
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}
        plane.request("PATCH", f"{pods}/{name}/status", {"status": status})
    for app, budgets in BUDGETS.items():
        for index, (more, allowed, desired) in enumerate(budgets):
            spec = {"selector": {"matchLabels": {"app": app}}, "minAvailable": desired, **more}
            plane.create([document("PodDisruptionBudget", f"{app}-{index}", "policy/v1", spec=spec)])
            healthy = desired + allowed if desired == 3 else 1
            status = {"disruptionsAllowed": allowed, "currentHealthy": healthy, "desiredHealthy": desired}
            path = f"/apis/policy/v1/namespaces/default/poddisruptionbudgets/{app}-{index}/status"
            plane.request("PATCH", path, {"status": {**status, "observedGeneration": 1, "expectedPods": 4}})

    assert main(["drain", "a", "--no-wait", "--kubeconfig", str(plane.kubeconfig), "-o", "json"]) == 1
    plan = json.loads(capsys.readouterr().out)

    def evict(entry):
        name = entry["pod"].removeprefix("default/")
        plane.request("POST", f"{pods}/{name}/eviction", document("Eviction", name, "policy/v1"))

    assert (len(plan["moves"]), len(plan["blocked"])) == (4, 11)
    for move in plan["moves"]:
        evict(move)
    for blocked in plan["blocked"]:
        with pytest.raises(ApiError, match=r"disruption budget|more than one PodDisruptionBudget"):
            evict(blocked)
