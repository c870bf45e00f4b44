import pytest
from msgspec.structs import astuple

from hostler.controllers import settle
from hostler.objects import Deployment, PodDisruptionBudget, ReplicaSet, from_data
from hostler.testing import make_pod
from tests.controllers.stage import Stage, owned_by, template


def budget(metadata=None, status=None, **spec):
    spec = {"selector": {"matchLabels": {"app": "web"}}, **spec}
    metadata = {"name": "web", **(metadata or {})}
    return from_data(PodDisruptionBudget, {"metadata": metadata, "spec": spec, "status": status})


def workload(kind, replicas, **metadata):
    spec = {"replicas": replicas, "template": template()}
    return from_data(kind, {"metadata": {"name": "web", **metadata}, "spec": spec})


def pods(placed, pending=0):
    options = {"labels": {"app": "web"}, "metadata": owned_by("ReplicaSet", "web")}
    return [make_pod(f"web-{n}", node_name="a" * (n < placed), **options) for n in range(placed + pending)]


def counts(objects):
    """Allowed, healthy, desired and expected."""
    return next(astuple(obj.status)[:4] for obj in objects if isinstance(obj, PodDisruptionBudget))


ELSEWHERE = make_pod(namespace="other", labels={"app": "web"}, node_name="a")
CASES = {
    "a number available": ([budget(minAvailable=2), *pods(3, 1), ELSEWHERE], (1, 3, 2, 4)),
    "a share rounds up": ([budget(minAvailable="50%"), *pods(3)], (1, 3, 2, 3)),
    "unavailable": ([budget(maxUnavailable=2), *pods(3, 1)], (1, 3, 2, 4)),
    "the owner's scale": ([budget(maxUnavailable="25%"), *pods(3), workload(ReplicaSet, 5)], (0, 3, 3, 5)),
    "the deployment's scale": (
        [
            budget(maxUnavailable=1),
            *pods(3),
            workload(ReplicaSet, 5, **owned_by("Deployment", "web")),
            workload(Deployment, 4),
        ],
        (0, 3, 3, 4),
    ),
    "no selector": ([budget(minAvailable=1, selector=None), *pods(3)], (0, 0, 1, 0)),
    "a dump's": ([budget(status={"disruptionsAllowed": 9}, minAvailable=1), *pods(3)], (9, 0, 0, 0)),
    "a dump's zeros": ([budget({"generation": 1}, minAvailable=1), *pods(3)], (0, 0, 0, 0)),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
async def test_the_controller_and_settle_count_alike(nursery, objects, expected):
    stage = await Stage(objects).start(nursery)
    assert counts(stage.objects()) == counts(settle(objects)) == expected


async def test_a_budget_follows_its_pods_and_their_owner(nursery):
    objects = [budget({"generation": 1}, maxUnavailable=1), workload(ReplicaSet, 3), *pods(3)]
    stage = await Stage(objects).start(nursery)
    await stage.evict("web-0")
    assert counts(stage.objects()) == (0, 2, 2, 3)
    await stage.bind_all()
    assert counts(stage.objects()) == (1, 3, 2, 3)
    await stage.change(ReplicaSet, "web", {"spec": {"replicas": 2}})
    assert counts(stage.objects()) == (1, 2, 1, 2)
