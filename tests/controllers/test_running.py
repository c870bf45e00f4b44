import random

import pytest
import trio

from hostler.objects import PersistentVolumeClaim, Pod, to_data
from tests.controllers.stage import Stage, make_set
from tests.controllers.test_volumes import claim, volume


async def play(nursery, seed, paced, max_delay):
    """Sets compete for volumes, while their pods are bound by tasks that each take a random while."""
    rng = random.Random(seed)
    claims = [{"metadata": {"name": "data"}, "spec": to_data(claim().spec)}]
    sets = [make_set(name, volumeClaimTemplates=claims) for name in "abcd"]
    stage = await Stage([*sets, *(volume(f"v{n}", f"{5 + n}Gi") for n in range(10))]).start(
        nursery, paced=paced
    )

    async def bind(pod):
        for _ in range(rng.randint(0, max_delay)):
            await trio.lowlevel.checkpoint()
        await stage.bind(pod, "node")

    while pending := [pod for pod in stage.objects(Pod) if not pod.spec.node_name]:
        async with trio.open_nursery() as binders:
            for pod in pending:
                binders.start_soon(bind, pod)
        await stage.settled()
        while paced and await stage.controllers.step():
            await stage.settled()
    return stage.take_log(), tuple(each.spec.volume_name for each in stage.objects(PersistentVolumeClaim))


@pytest.mark.parametrize(("paced", "max_delay"), [(False, 0), (True, 30)])
async def test_the_outcome_does_not_depend_on_the_order_of_tasks(nursery, paced, max_delay):
    assert {await play(nursery, seed, paced, max_delay) for seed in range(8)} == {
        (
            " ".join(f"+{name}-{ordinal}" for ordinal in range(3) for name in "abcd"),
            (*(f"v{n}" for n in range(10)), "", ""),
        )
    }
