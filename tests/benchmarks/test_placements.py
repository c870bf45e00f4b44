"""A benchmark counts only placements that its check accepts, so that check must be able to fail."""

import msgspec
import pytest

from benchmarks.placements import Misplaced, check
from hostler.load import make_stream
from hostler.objects import to_document
from hostler.planning import simulate


async def run(shape):
    stream = make_stream(shape, node_count=60, pod_count=240)
    objects = [*stream.nodes, *stream.setup, *stream.pods()]
    result = await simulate(objects)
    printed = msgspec.to_builtins({"placed": result.placed, "preempted": result.preempted})
    return [to_document(obj) for obj in objects], printed


@pytest.mark.parametrize(
    ("shape", "fault"),
    [
        ("basic", "too much pods"),
        ("spread", "skew"),
        ("anti-affinity", "anti-affinity"),
        ("daemonset", "node affinity"),
        ("preemption", "too much cpu"),
    ],
)
async def test_real_placements_pass_and_one_node_for_all_does_not(shape, fault):
    documents, printed = await run(shape)
    check(documents, printed, 240)
    with pytest.raises(Misplaced, match="placed, not 241"):
        check(documents, printed, 241)
    for row in printed["placed"]:
        row["node"] = "node-00000"
    with pytest.raises(Misplaced, match=fault):
        check(documents, printed, 240)
