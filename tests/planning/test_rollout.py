import copy
import json

import pytest

from hostler.errors import InputError
from hostler.manifests import dump, load_change, loads
from hostler.objects import HOSTNAME_LABEL, Deployment, Pod, from_data
from hostler.planning import Sandbox, ties
from hostler.planning.rollout import next_rollout, rollout
from hostler.testing import make_node
from tests.planning.plans import DISK, apart, document, read, replica, storage_class, workload

HIGH = document("PriorityClass", "high", "scheduling.k8s.io/v1", value=1000)
URGENT = {"priorityClassName": "high"}
ONE_AT_A_TIME = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}


def nodes(*cpus):
    return [make_node(f"n{at}", cpu=str(cpu)) for at, cpu in enumerate(cpus)]


def web(replicas=2, kind="Deployment", *, image="app:1", env=None, notes=None, **fields):
    made = workload(kind, "web", None if kind == "DaemonSet" else replicas, **fields)
    template = made["spec"]["template"]
    template["spec"]["containers"][0] |= {"image": image, **({"env": env} if env else {})}
    template["metadata"] |= {"annotations": notes} if notes else {}
    return made


def job(name="migrate", *, cpu="1", notes=None, command="run", **spec):
    container = {"name": "main", "command": [command], "resources": {"requests": {"cpu": cpu}}}
    template = {"spec": {"containers": [container], "restartPolicy": "Never"}}
    return annotated(document("Job", name, "batch/v1", spec={"template": template, **spec}), notes or {})


def hook(events, **fields):
    return job(notes={"helm.sh/hook": events}, **fields)


def annotated(manifest, notes):
    return manifest | {"metadata": manifest["metadata"] | {"annotations": notes}}


def applied_before(manifest, **drift):
    stored = annotated(manifest, {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(manifest)})
    return stored | {"spec": stored["spec"] | drift}


def autoscaler(least, most=20, kind="Deployment"):
    spec = {"scaleTargetRef": {"kind": kind, "name": "web"}, "minReplicas": least, "maxReplicas": most}
    return document("HorizontalPodAutoscaler", "web", "autoscaling/v2", spec=spec)


def quota(**hard):
    return document("ResourceQuota", "team", spec={"hard": hard})


def counts(result):
    return [(each.wanted, each.ready, each.updated, each.complete) for each in result.workloads]


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr(ties, "_MAX_DRAWS", 7)


@pytest.fixture
def play(tmp_path):
    async def run(cluster, *change):
        (path := tmp_path / "change.json").write_text(json.dumps(change))
        return await rollout(cluster if isinstance(cluster, Sandbox) else read(*cluster), load_change([path]))

    return run


ROLLS_OUT = {
    "a surge that fits": ([*nodes(3), web()], [web(image="app:2")], (2, 2, 2, True)),
    "no surge": ([*nodes(2), web()], [web(image="app:2", strategy=ONE_AT_A_TIME)], (2, 2, 2, True)),
    "no surge, in a full quota": (
        [*nodes(9), quota(pods="2"), web()],
        [web(image="app:2", strategy=ONE_AT_A_TIME)],
        (2, 2, 2, True),
    ),
    "Recreate": ([*nodes(2), web()], [web(image="app:2", strategy={"type": "Recreate"})], (2, 2, 2, True)),
    "minReadySeconds": ([*nodes(3), web()], [web(image="app:2", minReadySeconds=60)], (2, 2, 2, True)),
    "a StatefulSet": (
        [*nodes(2), web(2, "StatefulSet")],
        [web(2, "StatefulSet", image="b")],
        (2, 2, 2, True),
    ),
    "a partition": (
        [*nodes(3), web(3, "StatefulSet")],
        [web(3, "StatefulSet", image="b", updateStrategy={"rollingUpdate": {"partition": 2}})],
        (3, 3, 1, True),
    ),
    "OnDelete": (
        [*nodes(2), web(2, "StatefulSet")],
        [web(2, "StatefulSet", image="b", updateStrategy={"type": "OnDelete"})],
        (2, 2, 0, False),
    ),
    "a DaemonSet": ([*nodes(1, 1), web(0, "DaemonSet")], [web(0, "DaemonSet", image="b")], (2, 2, 2, True)),
    "a class that comes later in the file": (nodes(2), [web(pod=URGENT), HIGH], (2, 2, 2, True)),
    "beside a pod that was pending": (
        [*nodes(2), replica("big", app="big", cpu="9")],
        [web()],
        (2, 2, 2, True),
    ),
    "short before, and unchanged": ([*nodes(1), web()], [web()], (2, 1, 2, False)),
    "short before, and scaled down": ([*nodes(1), web(3)], [web(2)], (2, 1, 2, False)),
    "replicas left out": ([*nodes(3), web(3)], [web(None)], (3, 3, 3, True)),
    "replicas taken out": ([*nodes(3), applied_before(web(3))], [web(None)], (1, 1, 1, True)),
    "replicas never in": ([*nodes(3), applied_before(web(None), replicas=3)], [web(None)], (3, 3, 3, True)),
    "an autoscaler's maximum": (nodes(3), [web(9), autoscaler(1, 3)], (3, 3, 3, True)),
    "no replicas to autoscale": (nodes(1), [web(0), autoscaler(5)], (0, 0, 0, True)),
    "an unchanged Job": ([*nodes(1), job()], [job()], (1, 1, 1, True)),
    "a hook in waves": (nodes(2), [hook("pre-install", parallelism=5, completions=9000)], (5, 5, 5, True)),
    "a hook that is made anew": ([*nodes(1), job()], [hook("pre-upgrade", command="new")], (1, 1, 1, True)),
}


@pytest.mark.parametrize(("cluster", "change", "end"), ROLLS_OUT.values(), ids=ROLLS_OUT)
async def test_what_passes(play, cluster, change, end):
    result = await play(cluster, *change)
    assert (result.failures, result.unchecked, counts(result)) == ([], [], [end])


def cron_job(cpu):
    spec = {"schedule": "0 * * * *", "jobTemplate": {"spec": job(cpu=cpu)["spec"]}}
    return document("CronJob", "nightly", "batch/v1", spec=spec)


def with_disk(size):
    claim = {"metadata": {"name": "data"}, "spec": DISK | {"resources": {"requests": {"storage": size}}}}
    return web(1, "StatefulSet", volumeClaimTemplates=[claim])


def claim(size):
    return document(
        "PersistentVolumeClaim", "data", spec=DISK | {"resources": {"requests": {"storage": size}}}
    )


def bare(cpu):
    return document("Pod", "web", spec=web(cpu=cpu)["spec"]["template"]["spec"])


def relabelled(manifest):
    manifest = copy.deepcopy(manifest)
    manifest["spec"]["selector"]["matchLabels"] = manifest["spec"]["template"]["metadata"]["labels"] = {
        "a": "b"
    }
    return manifest


NAMESPACES = [document("Namespace", name) for name in ("default", "kube-system")]
SURGING = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
FAILS = {
    "no room to surge": ([*nodes(2), web()], [web(image="b")], "maxUnavailable comes to 0"),
    "a change to env": ([*nodes(2), web()], [web(env=[{"name": "A", "value": "1"}])], "Insufficient cpu"),
    "it repels itself": ([*nodes(9, 9), web(pod=apart())], [web(image="b", pod=apart())], "anti-affinity"),
    "a quota on the surge": ([*nodes(9), quota(pods="2"), web()], [web(image="b")], "exceeded quota: team"),
    "a quota in the change": (nodes(9), [web(), quota(pods="1")], "exceeded quota: team"),
    "a quota on objects": ([*nodes(9), quota(**{"count/deployments.apps": "0"})], [web()], "it is refused"),
    "a missing class": (nodes(9), [web(pod=URGENT)], "there is no PriorityClass 'high'"),
    "a larger StatefulSet": (
        [*nodes(2), web(2, "StatefulSet")],
        [web(2, "StatefulSet", cpu="2")],
        "web-1 stays",
    ),
    "a DaemonSet's surge": (
        [*nodes(2, 1), web(0, "DaemonSet")],
        [web(0, "DaemonSet", image="b", updateStrategy=SURGING)],
        "stays pending",
    ),
    "OnDelete, with no room then": (
        [*nodes(2), web(2, "StatefulSet")],
        [web(2, "StatefulSet", cpu="2", updateStrategy={"type": "OnDelete"})],
        "when it is deleted; then default/web-1 stays pending",
    ),
    "paused by hand": (
        [
            *nodes(9),
            web(paused=False),
        ],
        [web(image="b", paused=True)],
        "it is paused",
    ),
    "short before, and revised": ([*nodes(1), web()], [web(image="b")], "stays pending"),
    "short before, and scaled up": ([*nodes(1), web()], [web(3)], "stays pending"),
    "a new autoscaler alone": ([*nodes(2), web()], [autoscaler(3)], "stays pending"),
    "the cluster's autoscaler": ([*nodes(3), web(3), autoscaler(3)], [web(1, image="b")], "stays pending"),
    "a selector": ([*nodes(9), web()], [relabelled(web())], "spec.selector cannot be changed"),
    "a Job's command": ([*nodes(9), job()], [job(command="new")], "spec.template cannot be changed"),
    "claim templates": (
        [*nodes(9), storage_class(), with_disk("1Gi")],
        [with_disk("2Gi")],
        "volumeClaimTempl",
    ),
    "a smaller claim": ([*nodes(1), storage_class(), claim("2Gi")], [claim("1Gi")], "cannot be lowered"),
    "a claim beyond its quota": (
        [*nodes(1), storage_class(), quota(**{"requests.storage": "2Gi"}), claim("2Gi")],
        [claim("3Gi")],
        "exceeded quota",
    ),
    "a pod's requests": ([*nodes(9), bare("1")], [bare("2")], "spec cannot be changed"),
    "a class's value": ([*nodes(1), HIGH], [HIGH | {"value": 1}], "value cannot be changed"),
    "a pod that does not fit": (nodes(1), [bare("2")], "default/web stays pending"),
    "a CronJob's next Job": (nodes(1), [cron_job("2")], "CronJob default/nightly"),
    "a hook that does not fit": (nodes(1), [hook("post-install", cpu="2")], "stays pending"),
    "a hook after the rest": (nodes(2), [web(), hook("post-install")], "Job default/migrate"),
    "a hook that is not deleted": (
        [*nodes(9), job()],
        [job(notes={"helm.sh/hook": "pre-install", "helm.sh/hook-delete-policy": "hook-succeeded"})],
        "it exists already",
    ),
    "a namespace": (
        [*nodes(9), *NAMESPACES],
        [web() | {"metadata": {"name": "a", "namespace": "b"}}],
        "namespace b",
    ),
    "a removed version": (nodes(9), [web() | {"apiVersion": "apps/v1beta2"}], "removed in Kubernetes 1.16"),
    "no such version": (nodes(9), [web() | {"apiVersion": "apps/v2"}], "no Deployment in apps/v2"),
    "an unread kind's version": (nodes(1), [document("Ingress", "a", "networking.k8s.io/v1beta1")], "1.22"),
    "a group with no dot": (nodes(1), [document("Ingress", "a", "networking/v1")], "no API group"),
    "an unread kind's namespace": (
        [*nodes(9), *NAMESPACES],
        [document("ConfigMap", "a") | {"metadata": {"name": "a", "namespace": "b"}}],
        "namespace b",
    ),
    "a hook in capitals": (nodes(1), [hook("Pre-Install", cpu="2")], "stays pending"),
    "a misspelt field": (nodes(9), [web(pod={"nodeSelecter": {"a": "b"}})], "did you mean 'nodeSelector'"),
    "a misspelt field in an edited dump": (
        [*nodes(9), web()],
        [web(replica=3) | {"metadata": {"name": "web", "uid": "1"}}],
        "spec.replica is not a field",
    ),
    "a resource outside requests": (nodes(9), [web(pod={"resources": {"cpu": "99"}})], "requests.cpu?"),
    "a misplaced field": (nodes(9), [web(tolerations=[])], "spec.template.spec.tolerations?"),
    "a victim with no room": (
        [*nodes(2), HIGH, workload("Deployment", "low", 2)],
        [web(1, pod=URGENT)],
        "Deployment default/low: default/web-",
    ),
    "a victim with no controller": (
        [*nodes(2), HIGH, bare("2")],
        [workload("Deployment", "api", 1, pod=URGENT)],
        "preempts default/web, and nothing replaces it",
    ),
}


@pytest.mark.parametrize(("cluster", "change", "reason"), FAILS.values(), ids=FAILS)
async def test_what_fails(play, cluster, change, reason):
    result = await play(cluster, *change)
    [failure] = result.failures
    assert (reason in failure, result.depends_on_tie) == (True, False), failure


TYPO = {"schedulerName": "volcanoe"}
UNKNOWN = {
    "a scheduler": ([], TYPO, True),
    "a scheduler that only a pending pod names": ([web(pod=TYPO)], TYPO, True),
    "a scheduler that has placed a pod": ([web(pod=TYPO | {"nodeName": "n0"})], TYPO, False),
    "a field of a toleration": ([], {"tolerations": [{"operator": "Exists", "until": "noon"}]}, True),
    "a field with a scheduling word": ([], {"nodePool": "gpu"}, True),
    "a field with no bearing": ([], {"shutdownPolicy": "Quick"}, False),
}


@pytest.mark.parametrize(("cluster", "pod", "is_unchecked"), UNKNOWN.values(), ids=UNKNOWN)
async def test_an_unknown_scheduler_or_scheduling_field_is_unchecked(play, cluster, pod, is_unchecked):
    result = await play([*nodes(9), *cluster], workload("Deployment", "api", 1, pod=pod))
    assert (result.failures, result.unchecked) == ([], ["Deployment default/api"] * is_unchecked)


@pytest.mark.parametrize(
    ("edit", "is_unchecked"), [({}, False), ({"replicas": 3}, True), ({"image": "b"}, True)], ids=str
)
async def test_a_stored_unknown_scheduler_counts_only_for_new_pods(play, edit, is_unchecked):
    result = await play([*nodes(1), web(pod=TYPO, cpu="2")], web(pod=TYPO, cpu="2", **edit))
    assert bool(result.unchecked) == is_unchecked


async def test_keda_scales_up_from_zero(play):
    spec = {"scaleTargetRef": {"name": "web"}, "minReplicaCount": 9}
    result = await play([*nodes(1), web(0)], document("ScaledObject", "web", "keda.sh/v1alpha1", spec=spec))
    assert result.unchecked == ["ScaledObject default/web"]


async def test_claim_templates_as_the_server_writes_them_are_no_change(play):
    stored = copy.deepcopy(with_disk("1Gi"))
    stored["spec"]["volumeClaimTemplates"][0]["metadata"]["creationTimestamp"] = None
    assert not (await play([*nodes(9), storage_class(), stored], with_disk("1Gi"))).failures


async def test_a_volume_with_no_source_is_the_stored_empty_dir(play):
    stored, written = (web(pod={"volumes": [{"name": "tmp", "emptyDir": source}]}) for source in ({}, None))
    assert not (await play([*nodes(2), stored], written)).failures


async def test_a_cron_job_as_the_server_writes_it_is_no_change(play):
    def mounting(**source):
        made = cron_job("2")
        pod = made["spec"]["jobTemplate"]["spec"]["template"]["spec"]
        pod["volumes"] = [{"name": "logs", "hostPath": {"path": "/logs", **source}}]
        return made

    assert not (await play([*nodes(1), mounting(type="")], mounting())).failures


async def test_a_victim_that_comes_back_is_no_failure(play):
    cluster = [*nodes(2, 1), HIGH, replica("low", "n0", app="low", cpu="1")]
    result = await play(cluster, web(1, cpu="2", pod=URGENT))
    assert (result.failures, [each.pod for each in result.preempted]) == ([], ["default/low"])


@pytest.mark.parametrize(
    ("events", "is_installed", "runs"),
    [
        ("test", False, False),
        ("pre-delete,post-rollback", True, False),
        ("pre-install", False, True),
        ("pre-install", True, False),
        ("post-install, post-upgrade", True, True),
        ("pre-upgrade", False, False),
    ],
)
async def test_a_hook_counts_only_if_it_would_run(play, events, is_installed, runs):
    result = await play([*nodes(9), *[web()] * is_installed], web(), hook(events, cpu="64"))
    assert len(result.failures) == runs


async def test_a_hook_that_runs_first_has_left_its_room(play):
    result = await play(nodes(2), web(), hook("pre-install", cpu="2"))
    assert (result.failures, [each.kind for each in result.workloads]) == ([], ["Job", "Deployment"])


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
@pytest.mark.parametrize("edit", [{}, {"env": [{"name": "B"}]}, {"notes": {"checksum/secret": "2"}}], ids=str)
async def test_a_saved_snapshot_tells_a_change_from_none(play, kind, edit):
    fields = {"env": [{"name": "A", "value": "1"}], "notes": {"checksum/secret": "1"}}
    running = await Sandbox.of(read(*nodes(4), web(1, kind, **fields)))
    saved = dump(running.world.cluster.objects())
    sandbox = await Sandbox.of(loads(dump(loads(saved, "first").objects), "again").objects)
    result = await play(sandbox, web(1, kind, **fields | edit), quota(pods="0"))
    assert (b"checksum" in saved, bool(result.failures)) == (False, bool(edit))


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
async def test_pods_that_a_dump_has_without_their_workload_are_replaced(play, kind):
    pods = (await Sandbox.of(read(*nodes(2), web(1, kind)))).world.cluster.objects(Pod)
    sandbox = await Sandbox.of([*nodes(2), *pods])
    assert "Insufficient cpu" in (await play(sandbox, web(1, kind, cpu="3"))).failures[0]
    result = await play(sandbox, web(1, kind))
    assert (result.failures, counts(result), len(result.warnings)) == ([], [(1, 1, 1, True)], 1)


async def test_workloads_that_race_for_a_quota_depend_on_timing(play):
    """The Deployment can surge only while the StatefulSet's pod is gone."""
    cluster = [*nodes(9), quota(pods="2"), web(1), workload("StatefulSet", "db", 1)]
    assert (await play(cluster, web(1, image="b"), workload("StatefulSet", "db", 1, cpu="2"))).depends_on_tie


async def test_what_the_server_fills_in_is_no_change(play):
    def with_volumes(host_path, empty_dir):
        return web(
            pod={"volumes": [{"name": "a", "hostPath": host_path}, {"name": "b", "emptyDir": empty_dir}]}
        )

    stored = with_volumes({"path": "/sys", "type": ""}, {"sizeLimit": "1Gi"})
    stored["spec"]["template"]["spec"] |= {"dnsPolicy": "ClusterFirst", "securityContext": {}}
    written = with_volumes({"path": "/sys"}, {"medium": "", "sizeLimit": "1024Mi"})
    assert not (await play([*nodes(2), stored], written)).failures


async def test_what_kubectl_set_by_hand_stays(play):
    restarted = web(notes={"kubectl.kubernetes.io/restartedAt": "noon"})
    assert not (await play([*nodes(2), restarted], web())).failures
    sized = applied_before(web(pod={"containers": [{"name": "main"}]}), template=web()["spec"]["template"])
    unsized = web(3, pod={"containers": [{"name": "main"}]})
    assert "Insufficient cpu" in (await play([*nodes(2), sized], unsized)).failures[0]


async def test_a_sidecar_that_a_webhook_adds_needs_room_in_the_next_revision(play):
    objects = (await Sandbox.of(read(*nodes(3.5), web(1)))).world.cluster.objects()
    saved = json.loads(dump(objects))
    [pod] = [each for each in saved["items"] if each["kind"] == "Pod"]
    pod["spec"]["containers"].append({"name": "proxy", "resources": {"requests": {"cpu": "1"}}})
    assert not (await play([saved], web(1))).failures
    assert "Insufficient cpu" in (await play([saved], web(1, image="b"))).failures[0]


async def test_lowering_a_partition_updates_the_pods_that_a_dump_shows_as_old(play):
    def canary(partition, cpu="2"):
        return web(2, "StatefulSet", cpu=cpu, updateStrategy={"rollingUpdate": {"partition": partition}})

    world = (await Sandbox.of(read(*nodes(3), canary(1, "1")))).world
    [old] = [each for each in world.cluster.objects() if type(each).__name__ == "StatefulSet"]
    world.cluster.update(
        old, from_data(type(old), canary(1) | {"metadata": {"name": "web", "uid": old.metadata.uid}})
    )
    await world.settle()
    saved = json.loads(dump(world.cluster.objects()))
    [stateful_set] = [each for each in saved["items"] if each["kind"] == "StatefulSet"]
    stateful_set["status"] = {
        "updateRevision": world.pod("default/web-1").metadata.labels["controller-revision-hash"]
    }
    assert counts(await play([saved], canary(1))) == [(2, 2, 1, True)]
    assert "default/web-0 stays pending" in (await play([saved], canary(0))).failures[0]


async def test_an_outcome_that_a_tie_decides_is_no_yes(play):
    """The small pod may take the one node on which the large one could follow."""
    cluster = [make_node(name, cpu="2", labels={HOSTNAME_LABEL: name}) for name in "ab"]
    pinned = workload("Deployment", "large", 1, cpu="2", pod={"nodeSelector": {HOSTNAME_LABEL: "a"}})
    result = await play(cluster, web(1), pinned)
    assert result.depends_on_tie
    assert "it depends on how the scheduler breaks a tie" in result.failures[0]


async def test_a_terminating_pod_holds_its_room_so_its_successor_may_preempt(play):
    old = web(1, pod=URGENT, strategy=ONE_AT_A_TIME)
    low = bare("1") | {"metadata": {"name": "low"}}
    result = await play([*nodes(2), HIGH, old, low], web(1, image="b", pod=URGENT, strategy=ONE_AT_A_TIME))
    assert ([each.pod for each in result.preempted], len(result.failures)) == (["default/low"], 1)


@pytest.mark.parametrize(("policy", "pod_count"), [("TerminatingOrFailed", 2), ("Failed", 1)])
async def test_a_job_replaces_a_terminating_pod_by_its_policy(policy, pod_count):
    world = (await Sandbox.of(read(*nodes(9), job(podReplacementPolicy=policy)))).world
    with world.cluster.storage.slow_termination():
        await world.evict(*world.cluster.objects(Pod))
        await world.settle()
    assert len(world.cluster.objects(Pod)) == pod_count


async def test_the_sandbox_is_left_as_it_was(play):
    sandbox = await Sandbox.of(read(*nodes(3), web()))
    before = sandbox.world.cluster.objects(Pod)
    [deployment] = sandbox.world.cluster.objects(Deployment)
    assert (await play(sandbox, web(cpu="2"))).failures
    assert counts(await next_rollout(sandbox, deployment)) == [(2, 2, 2, True)]
    assert sorted(sandbox.world.cluster.objects(Pod), key=str) == sorted(before, key=str)


async def test_the_next_rollout_of_a_full_cluster_stalls():
    sandbox = await Sandbox.of(read(*nodes(2), web()))
    [deployment] = sandbox.world.cluster.objects(Deployment)
    assert counts(await next_rollout(sandbox, deployment)) == [(2, 2, 1, False)]


async def test_loaded_objects_will_do_as_a_change():
    assert counts(await rollout(read(*nodes(3), web()), read(web(3)))) == [(3, 3, 3, True)]
    with pytest.raises(InputError, match="no objects"):
        await rollout(nodes(1), [])


async def test_a_victims_replacement_may_not_be_ready_when_the_next_pod_preempts(play):
    """Its budget then shields `low`, which has room elsewhere, and `other` goes, which has none."""
    guard = {"selector": {"matchLabels": {"app": "low"}}, "maxUnavailable": 1}
    cluster = [
        *nodes(2, 2, 2, 1, 1),
        HIGH,
        document("PodDisruptionBudget", "low", "policy/v1", spec=guard),
        *(replica(f"low-{n}", f"n{n}", app="low", cpu=1, priority=-10) for n in range(2)),
        replica("other", "n2", app="other", cpu=2, preemption_policy="Never"),
    ]
    result = await play(cluster, web(2, "StatefulSet", cpu="2", pod=URGENT))
    assert result.depends_on_tie
    assert "other" in result.failures[0]


async def test_a_claim_that_changes_its_attributes_class_is_charged_to_that_quota(play):
    def claim(tier):
        return document("PersistentVolumeClaim", "data", spec=DISK | {"volumeAttributesClassName": tier})

    scope = {"scopeName": "VolumeAttributesClass", "operator": "In", "values": ["gold"]}
    spec = {"hard": {"persistentvolumeclaims": "0"}, "scopeSelector": {"matchExpressions": [scope]}}
    cluster = [*nodes(1), storage_class(), document("ResourceQuota", "gold", spec=spec), claim("silver")]
    assert not (await play(cluster, claim("silver"))).failures
    assert "exceeded quota: gold" in (await play(cluster, claim("gold"))).failures[0]


async def test_a_forgotten_namespace_gets_a_warning(play):
    in_shop = web() | {"metadata": {"name": "web", "namespace": "shop"}}
    assert (await play([*nodes(9), in_shop], web())).warnings == [
        "Deployment default/web is checked as new; for a change to shop/web, set its namespace (-n shop)"
    ]
    assert not (await play([*nodes(9), in_shop, web()], web())).warnings
