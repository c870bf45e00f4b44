import pytest

from hostler.objects import Pod
from hostler.testing import make_node, make_pod
from tests.service.desk import serving

NODES = [make_node("closed", taints=["closed"]), make_node("small", cpu=2), make_node("large", cpu=4)]

BINDINGS = {
    "the best node": (["large"], ["best"]),
    "a worse node": (["small"], ["outscored"]),
    "a tainted node": (["closed"], ["infeasible"]),
    "an unknown node": (["gone"], ["unjudged"]),
    "each sees those before it, and not itself": (
        ["large", "large", "large"],
        ["best", "outscored", "infeasible"],
    ),
}


@pytest.mark.parametrize(("nodes", "verdicts"), BINDINGS.values(), ids=BINDINGS)
async def test_bindings_are_judged_even_if_they_come_in_one_batch_with_their_pods(
    virtual_time, nodes, verdicts
):
    async with serving(NODES, shadow=True) as desk:
        for index, node in enumerate(nodes):
            await desk.cluster.bind(await desk.cluster.create(make_pod(f"pod-{index}", cpu=2)), node)
        report = await desk.get("/api/shadow")
    assert report["best_count"] == verdicts.count("best")
    assert {case["verdict"] for case in report["disagreements"]} == set(verdicts) - {"best"}


async def test_a_disagreement_shows_both_nodes_scores(virtual_time):
    async with serving([*NODES, make_pod("web", cpu=1, memory="8Gi")], shadow=True) as desk:
        await desk.cluster.bind(await desk.cluster.get(Pod, "default/web"), "large")
        report = await desk.get("/api/shadow")
    (case,) = report["disagreements"]
    assert (report["feasible_share"], report["best_share"], case["best_node"]) == (1, 0, "small")
    assert (case["scores"]["NodeResourcesFit"], case["best_scores"]["NodeResourcesFit"]) == (62, 50)


async def test_a_shadow_writes_nothing_and_judges_only_bindings(virtual_time):
    async with serving([*NODES, make_pod("fits"), make_pod("huge", cpu=99)], shadow=True) as desk:
        desk.cluster.add([make_pod("static", node_name="closed")])
        before = desk.cluster.objects()
        assert (await desk.get("/api/shadow"))["judged_count"] == 0
        assert (await desk.http.delete("/api/objects/Node/small")).status_code == 403
    assert (desk.cluster.objects(), list(desk.cluster.notices)) == (before, [])
