"""The objects of Kueue, Volcano, KAI and scheduler-plugins, on an API server."""

import structlog
from msgspec.structs import replace
from structlog.testing import capture_logs

from hostler import Scheduler
from hostler.actors import informer
from hostler.cli.inputs import Options, read_cluster
from hostler.objects import (
    ClusterQueue,
    NativePodGroup,
    ObjectMeta,
    Pod,
    PodGroup,
    VolcanoPodGroup,
    from_data,
)
from hostler.testing import make_node, make_pod
from tests.cluster.custom_resources import PEER_KINDS
from tests.cluster.test_watches import finish, is_bound, settled
from tests.manifests.peer_samples import SAMPLES


def members(count, **marks):
    return [make_pod(f"p{i}", scheduler_name="hostler", **marks) for i in range(count)]


async def test_every_kind_is_read(control_plane, custom_resources):
    custom_resources.install(*PEER_KINDS)
    control_plane.create(SAMPLES[kind] for kind in PEER_KINDS)
    objects, _ = await read_cluster(Options(kubeconfig=control_plane.kubeconfig))
    read = {type(obj): replace(obj, metadata=ObjectMeta()) for obj in objects if type(obj) in PEER_KINDS}
    assert read == {kind: from_data(kind, SAMPLES[kind] | {"metadata": {}}) for kind in PEER_KINDS}


async def test_older_versions_are_read_as_the_newest(control_plane, cluster, custom_resources):
    custom_resources.install(ClusterQueue, api_version=(kueue := "kueue.x-k8s.io/v1beta1"))
    custom_resources.install(PodGroup, api_version=(former := "scheduling.sigs.k8s.io/v1alpha1"))
    control_plane.create(
        [
            SAMPLES[ClusterQueue] | {"apiVersion": kueue, "spec": {"cohort": "all"}},
            SAMPLES[PodGroup] | {"apiVersion": former, "spec": {"minMember": 7}},
        ]
    )
    assert [each.spec.cohort_name for each in (await cluster.list(ClusterQueue)).items] == ["all"]
    assert [each.spec.min_member for each in (await cluster.list(PodGroup)).items] == [7]


async def test_a_kind_that_is_installed_later_is_followed(
    control_plane, cluster, custom_resources, monkeypatch
):
    monkeypatch.setattr(informer, "_ASK_AGAIN_S", 0.1)
    control_plane.create(
        [make_node("n"), *members(2, annotations={"scheduling.k8s.io/group-name": "sample"})]
    )
    structlog.reset_defaults()  # A command that ran in this process has raised the level.
    with capture_logs() as logs:
        async with Scheduler(cluster):
            waiting = await settled(cluster, Pod, ["p0"], lambda pod: pod.status.condition("PodScheduled"))
            assert not is_bound(waiting["p0"])
            custom_resources.install(VolcanoPodGroup)
            control_plane.create([SAMPLES[VolcanoPodGroup] | {"spec": {"minMember": 2}}])
            await settled(cluster, Pod, ["p0", "p1"], is_bound)
    assert [each["log_level"] for each in logs if "going without" in each["event"]] == ["info"]


async def test_one_request_tells_that_the_kinds_are_absent(cluster):
    assert await cluster.may_serve([*PEER_KINDS, NativePodGroup, Pod]) == [Pod]


async def test_a_member_that_succeeded_before_the_start_counts(control_plane, cluster):
    control_plane.create(
        [make_node("n"), *members(3, annotations={"hostler/gang": "g", "hostler/gang-min-member": "3"})]
    )
    finish(control_plane, "p0")
    async with Scheduler(cluster):
        await settled(cluster, Pod, ["p1", "p2"], is_bound)
