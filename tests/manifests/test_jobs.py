import pytest

from hostler import InputError
from hostler.manifests import JobKind, dump, load, load_change, loads
from hostler.objects import Pod, VolcanoPodGroup, to_json
from hostler.objects.gang_membership import gang_of
from hostler.planning import capacity, drain, rollout, simulate
from hostler.testing import make_node

TEMPLATE = {"spec": {"containers": [{"name": "c", "image": "i", "resources": {"requests": {"cpu": 4}}}]}}
QUEUED = {"kueue.x-k8s.io/queue-name": "team", "kueue.x-k8s.io/max-exec-time-seconds": "60"}


def role(**fields):
    return {"template": TEMPLATE, **fields}


def job(kind, spec=(), **metadata):
    version, own = JOBS[kind][:2]
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": {"name": "j", **metadata},
        "spec": own | dict(spec),
    }


JOBS = {
    "JobSet": (
        "jobset.x-k8s.io/v1alpha2",
        {
            "replicatedJobs": [
                {"name": "w", "replicas": 2, "template": {"spec": role(parallelism=3, completions=2)}}
            ]
        },
        "j-w-0-0- j-w-0-1- j-w-1-0- j-w-1-1-",
    ),
    "LeaderWorkerSet": (
        "leaderworkerset.x-k8s.io/v1",
        {"replicas": 2, "leaderWorkerTemplate": {"size": 2, "workerTemplate": TEMPLATE}},
        "j-0 j-1 j-0-1 j-1-1",
    ),
    "PyTorchJob": (
        "kubeflow.org/v1",
        {"pytorchReplicaSpecs": {"Master": role(), "Worker": role(replicas=3)}},
        "j-master-0 j-worker-0 j-worker-1 j-worker-2",
    ),
    "MPIJob": (
        "kubeflow.org/v2beta1",
        {"mpiReplicaSpecs": {"Launcher": role(), "Worker": role(replicas=3)}},
        "j-launcher- j-worker-0 j-worker-1 j-worker-2",
    ),
    "RayCluster": (
        "ray.io/v1",
        {
            "headGroupSpec": role(),
            "workerGroupSpecs": [
                role(groupName="a", minReplicas=1, numOfHosts=2),
                role(groupName="b", replicas=5, maxReplicas=1),
                role(groupName="c", replicas=5, suspend=True),
            ],
        },
        "j-head- j-a-worker- j-a-worker- j-b-worker-",
    ),
    "Job": ("batch.volcano.sh/v1alpha1", {"tasks": [role(name="w", replicas=4)]}, "j-w-0 j-w-1 j-w-2 j-w-3"),
}
every_kind = pytest.mark.parametrize("kind", JOBS)


def read(*documents, beside=()):
    return loads(to_json(documents), "a.json", beside=beside)


def pods(loaded):
    return [obj for obj in loaded.objects if isinstance(obj, Pod)]


def nodes(count):
    return [make_node(f"n{i}") for i in range(count)]


def stored_pod(name, **metadata):
    return {"kind": "Pod", "metadata": {"name": name, "uid": name, **metadata}} | TEMPLATE


@every_kind
@pytest.mark.parametrize("uid", ["", "dumped"])
def test_a_job_makes_the_pods_that_its_operator_would(kind, uid):
    loaded = read(job(kind, uid=uid))
    assert " ".join(pod.metadata.generate_name or pod.name for pod in pods(loaded)) == JOBS[kind][2]
    assert (loaded.warnings, loaded.unchecked, loaded.skipped) == ([], [], {})


def test_its_pods_stand_at_its_place_in_the_input():
    names = [obj.name for obj in read(stored_pod("a"), job("PyTorchJob"), stored_pod("z")).objects]
    assert (names[0], names[-1], len(names)) == ("a", "z", 6)


@every_kind
async def test_a_job_in_a_queue_is_placed_whole(kind):
    loaded = read(job(kind, {"suspend": True}, labels=QUEUED))
    assert all(QUEUED.items() <= pod.metadata.labels.items() for pod in pods(loaded))
    result = await simulate([*nodes(3), *loaded.objects])
    assert len(result.placed) == (2 if kind == "LeaderWorkerSet" else 0)


@pytest.mark.parametrize(("notes", "placed"), [({}, 0), ({"kueue.x-k8s.io/job-min-parallelism": "2"}, 3)])
async def test_so_is_a_plain_job(notes, placed):
    metadata = {"name": "j", "labels": QUEUED, "annotations": notes}
    loaded = read(
        {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": metadata,
            "spec": role(parallelism=4, suspend=True),
        }
    )
    assert len(pods(loaded)) == 4
    assert len((await simulate([*nodes(3), *loaded.objects])).placed) == placed


@pytest.mark.parametrize(
    ("kind", "spec", "expected"),
    [
        ("Job", {}, (4, "default")),
        ("Job", {"minAvailable": 2, "queue": "a"}, (2, "a")),
        ("Job", {"tasks": [role(name="w", replicas=4, minAvailable=3)]}, (3, "default")),
        ("PyTorchJob", {"runPolicy": {"schedulingPolicy": {"queue": "a"}}}, (4, "a")),
    ],
)
def test_a_job_in_a_queue_of_volcano_gets_a_pod_group(kind, spec, expected):
    group, *members = read(job(kind, spec)).objects
    assert (group.spec.min_member, group.spec.queue) == expected
    assert set(map(gang_of, members)) == {(group.name, VolcanoPodGroup)}


def test_a_job_that_asks_for_no_gang_is_none():
    assert set(map(gang_of, pods(read(job("PyTorchJob"))))) == {None}


@pytest.mark.parametrize(
    ("metadata", "state"),
    [({}, "is suspended"), ({"uid": "u", "labels": QUEUED}, "waits for Kueue to admit it")],
)
def test_a_suspended_job_says_that_it_makes_no_pods(metadata, state):
    loaded = read(job("JobSet", {"suspend": True}, **metadata))
    assert (loaded.objects, loaded.warnings) == (
        [],
        [f"a.json: JobSet default/j: it {state}, so it makes no pods"],
    )


def test_a_job_that_has_ended_makes_none():
    loaded = read(job("Job", uid="u") | {"status": {"state": {"phase": "Completed"}}})
    assert (loaded.objects, loaded.unchecked) == ([], [])


@pytest.mark.parametrize(
    ("uid", "count", "is_checked"),
    [("u", 4, True), ("u", 3, False), ("", 4, False)],
    ids=["whole", "short", "typed"],
)
def test_pods_in_a_dump_are_not_doubled(uid, count, is_checked):
    running = [stored_pod(f"p{i}", labels={"jobset.sigs.k8s.io/jobset-name": "j"}) for i in range(count)]
    loaded = read(job("JobSet", uid=uid), *running)
    assert (len(pods(loaded)), loaded.unchecked) == (count, [] if is_checked else ["JobSet default/j"])


def test_a_job_with_a_generated_name_is_new_each_time():
    document = job("Job", name="", generateName="j-")
    assert len(pods(read(document, beside=read(document).objects))) == 4


def test_a_job_that_owns_another_leaves_the_pods_to_that():
    cluster = job(
        "RayCluster", name="j-x", uid="c", ownerReferences=[{"kind": "RayJob", "name": "j", "uid": "u"}]
    )
    ray_job = job("RayCluster", uid="u") | {"kind": "RayJob", "spec": {"rayClusterSpec": cluster["spec"]}}
    assert len(pods(read(ray_job, cluster))) == 4


@every_kind
def test_saved_pods_stand_for_their_job_until_it_changes(kind):
    saved = loads(dump(read(job(kind)).objects), "saved.json").objects
    again, changed = (read(job(kind, spec), beside=saved) for spec in ({}, {"other": 1}))
    assert (again.objects, again.unchecked) == ([], [])
    assert (changed.objects, changed.unchecked) == ([], [f"{kind} default/j"])


@pytest.mark.parametrize(
    ("kind", "spec"),
    [("Job", {"networkTopology": {"mode": "hard"}}), ("PyTorchJob", {"pytorchReplicaSpecs": None})],
    ids=["a constraint that is not followed", "no template"],
)
def test_what_cannot_be_worked_out_is_not_checked(kind, spec):
    assert read(job(kind, spec)).unchecked == [f"{kind} default/j"]


@pytest.mark.parametrize(
    ("task", "complaint"),
    [
        (role(name="w", replicas="2"), r"spec.tasks\[0\].replicas: expected `int`"),
        (role(name="w", replicas=-1), r"spec.tasks\[0\].replicas: -1 is negative"),
        (role(name="w", replicas=10**9), "over the limit of 500,000"),
        ({"name": "w"}, r"spec.tasks\[0\].template: missing"),
        ("w", r"spec.tasks\[0\]: must be a map"),
    ],
)
def test_a_bad_job_is_an_error_unless_it_is_dumped(task, complaint):
    with pytest.raises(InputError, match=f"a.json: Job default/j: .*{complaint}"):
        read(job("Job", {"tasks": [task]}))
    assert read(job("Job", {"tasks": [task]}, uid="u")).unchecked == ["Job default/j"]


def test_a_label_that_is_no_string_does_not_lose_the_queue():
    with pytest.raises(InputError, match=r"Job default/j: metadata.labels.*put the value in quotes"):
        read(job("Job", labels=QUEUED | {"kueue.x-k8s.io/max-exec-time-seconds": 60}))


def test_a_misspelt_field_of_a_template_gets_a_warning():
    template = {"spec": TEMPLATE["spec"] | {"nodeselector": {}}}
    [warning] = read(job("Job", {"tasks": [{"name": "w", "template": template}]})).warnings
    assert "spec.tasks[0].template.spec.nodeselector is not a field" in warning


ROW = {"group": "example.com", "kind": "Sweep", "roles": [{"at": "spec.trial", "replicas": "count"}]}
SWEEP = {
    "apiVersion": "example.com/v1",
    "kind": "Sweep",
    "metadata": {"name": "s"},
    "spec": {"trial": role(count=2)},
}


def test_a_user_adds_a_kind_in_the_input_or_from_python(tmp_path):
    loaded = read(SWEEP, {"apiVersion": "hostler/v1", "kind": "JobKind", "spec": ROW})
    assert ([pod.name for pod in pods(loaded)], loaded.skipped) == (["s-trial-0", "s-trial-1"], {})
    (file := tmp_path / "sweep.json").write_bytes(to_json(SWEEP))
    assert load([file], job_kinds=[JobKind.parse(ROW)]).objects == loaded.objects


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"role": []}, "unknown field `role`"),
        ({"group": "example.com/v1"}, "with no version"),
        ({"roles": [{"at": "spec..a"}]}, r"spec.roles\[0\]: 'spec..a' is not a path"),
        ({"roles": [{"at": "spec", "podName": "{jobs}"}]}, "did you mean 'job'"),
    ],
)
def test_a_bad_kind_names_its_fault(fields, complaint):
    with pytest.raises(InputError, match=f"a.json: JobKind: .*{complaint}"):
        read({"apiVersion": "hostler/v1", "kind": "JobKind", "spec": ROW | fields})


async def test_capacity_counts_whole_jobs():
    assert (await capacity(nodes(11), read(job("Job")).objects)).copies == 2


@pytest.mark.parametrize(("node_count", "moves"), [(5, 1), (4, 0)])
async def test_a_drain_replaces_a_member(node_count, moves):
    placed = (await simulate([*nodes(4), *read(job("Job")).objects])).cluster.objects()
    assert len((await drain([*placed, *nodes(node_count)[4:]], ["n0"])).moves) == moves


@pytest.mark.parametrize(("node_count", "failures"), [(4, 0), (3, 4)])
async def test_a_rollout_plays_a_new_job(node_count, failures, tmp_path):
    (file := tmp_path / "job.json").write_bytes(to_json(job("Job")))
    result = await rollout(nodes(node_count), load_change([file]))
    assert (len(result.workloads), len(result.failures), result.unchecked) == (4, failures, [])


async def test_a_rollout_does_not_check_a_change_to_a_running_job(tmp_path):
    (file := tmp_path / "job.json").write_bytes(to_json(job("Job", {"minAvailable": 1})))
    result = await rollout([*nodes(9), *read(job("Job")).objects], load_change([file]))
    assert result.unchecked == ["Job default/j"]


KAI_RACK = {"kai.scheduler/topology-required-placement": "rack"}
KUEUE_RACK = {"kueue.x-k8s.io/podset-required-topology": "rack"}


def plain_job(**metadata):
    return job("JobSet", **metadata) | {"apiVersion": "batch/v1", "kind": "Job", "spec": role(parallelism=4)}


@pytest.mark.parametrize(
    "document", [job("PyTorchJob", annotations=KAI_RACK), plain_job(annotations=KAI_RACK)]
)
async def test_a_job_keeps_to_the_level_that_it_asks_of_kai(document):
    racks = [make_node(f"n{i}", labels={"rack": f"r{i // 3}"}) for i in range(4)]
    result = await simulate([*racks, *read(document).objects])
    assert sorted(each.node for each in result.placed) == ["n0", "n1", "n2"]


def test_a_ray_group_has_at_least_one_host():
    assert len(pods(read(job("RayCluster", {"workerGroupSpecs": [role(replicas=2, numOfHosts=0)]})))) == 3


@pytest.mark.parametrize(
    ("document", "warning"),
    [
        (job("PyTorchJob", {"pytorchReplicaSpecs": {"Worker": role(replica=9)}}), "Worker.replica is not"),
        (job("MPIJob", {"mpiReplicaSpecs": {"Launcher": role(), "worker": role()}}), "mean 'Worker'?"),
        (job("JobSet", {"replicatedJobs": [{"template": {"spec": role(paralelism=2)}}]}), "'parallelism'?"),
        (job("Job", {"minAvailble": 2}), "did you mean 'minAvailable'?"),
        (job("JobSet", annotations=KUEUE_RACK), "counts only in the pod template's"),
        (plain_job(annotations=KUEUE_RACK), "counts only in the pod template's"),
        (plain_job(annotations={"scheduling.k8s.io/group-name": "g"}), "makes a gang only in"),
        (plain_job(annotations={"scheduling.volcano.sh/group-min-member": "4"}), "is not followed"),
        (
            job(
                "JobSet",
                {"replicatedJobs": [{"template": {"metadata": {"annotations": KUEUE_RACK}, "spec": role()}}]},
            ),
            "counts only in the pod template's",
        ),
        (
            stored_pod("p", uid="", labels={"scheduling.k8s.io/group-name": "g"}),
            "the label scheduling.k8s.io/group-name, which puts it in no gang",
        ),
    ],
)
def test_a_setting_that_misses_its_aim_gets_a_warning(document, warning):
    [given] = read(document).warnings
    assert warning in given
