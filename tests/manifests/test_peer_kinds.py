import pytest

from hostler import EmbeddedCluster, InputError
from hostler import objects as o
from hostler.manifests import dump, loads
from tests.manifests.peer_samples import GPU, GROUPS, SAMPLES

every_kind = pytest.mark.parametrize("kind", SAMPLES, ids=lambda kind: kind.__name__)


def read(*documents):
    return loads(o.to_json(documents), "a.json")


def changed(kind, version=None, **spec):
    sample = SAMPLES[kind]
    return sample | {"apiVersion": version or kind.api_version, "spec": sample["spec"] | spec}


@every_kind
def test_each_kind_is_read_and_saved(kind):
    loaded = read(SAMPLES[kind])
    assert ([type(obj) for obj in loaded.objects], loaded.warnings, loaded.skipped) == ([kind], [], {})
    assert loads(dump(loaded.objects), "saved.json").objects == loaded.objects


async def test_the_embedded_cluster_tells_kinds_of_one_name_apart():
    cluster = EmbeddedCluster()
    assert [type(await cluster.create(document)) for document in SAMPLES.values()] == list(SAMPLES)


def test_a_kind_of_the_same_name_in_another_group_is_skipped():
    loaded = read(SAMPLES[o.KaiQueue] | {"apiVersion": "sqs.example.com/v1"})
    assert (loaded.objects, loaded.skipped) == ([], {"Queue.sqs.example.com": 1})


@pytest.mark.parametrize(
    ("kind", "version", "old", "new"),
    [
        (o.ClusterQueue, "v1beta1", {"cohort": "all"}, {"cohortName": "all"}),
        (
            o.ClusterQueue,
            "v1beta1",
            {"admissionChecks": ["a"], "flavorFungibility": {"whenCanBorrow": "Borrow"}},
            {"admissionChecksStrategy": {"admissionChecks": [{"name": "a"}]}},
        ),
        (o.Cohort, "v1alpha1", {"parent": "all"}, {"parentName": "all"}),
    ],
)
def test_an_older_version_gives_the_same_object(kind, version, old, new):
    loaded = read(changed(kind, f"kueue.x-k8s.io/{version}", **old))
    assert (loaded.objects, loaded.warnings) == (read(changed(kind, **new)).objects, [])


def test_a_field_of_another_version_is_not_ignored_in_silence():
    [warning] = read(changed(o.ClusterQueue, cohort="all")).warnings
    assert warning.endswith("spec.cohort is not a field, and is ignored; did you mean 'cohortName'?")


def with_quota(**quota):
    return [GROUPS[0] | {"flavors": [{"name": "a", "resources": [{"name": GPU, "nominalQuota": 1} | quota]}]}]


@pytest.mark.parametrize(
    ("kind", "spec", "complaint"),
    [
        (o.NativePodGroup, {"schedulingPolicy": {}}, "spec.schedulingPolicy: needs either basic or gang"),
        (o.NativePodGroup, {"schedulingPolicy": {"gang": {"minCount": 0}}}, "minCount: 0 is outside"),
        (o.VolcanoPodGroup, {"minMember": "2"}, "spec.minMember: expected `int`"),
        (o.Topology, {"levels": []}, "spec.levels: missing"),
        (o.ClusterQueue, {"queueingStrategy": "strictfifo"}, "did you mean 'StrictFIFO'"),
        (o.ClusterQueue, {"resourceGroups": with_quota(name="cpu")}, "must be the coveredResources"),
        (o.ClusterQueue, {"resourceGroups": with_quota(lendingLimit=2)}, "lendingLimit: 2 is above"),
        (o.ClusterQueue, {"resourceGroups": with_quota(borrowingLimit=-1)}, "borrowingLimit: -1 is negative"),
        (o.Cohort, {"resourceGroups": GROUPS * 2}, "is there twice"),
        (o.LocalQueue, {"clusterQueue": ""}, "spec.clusterQueue: missing"),
        (o.KaiQueue, {"resources": {"gpu": {"limit": -2}}}, "spec.resources.gpu.limit: -2 is negative"),
    ],
)
def test_a_bad_object_names_its_field(kind, spec, complaint):
    with pytest.raises(InputError, match=rf"a.json: \w+ (default/)?sample: .*{complaint}"):
        read(changed(kind, **spec))


@pytest.mark.parametrize(
    ("kind", "spec", "path"),
    [
        (o.KaiPodGroup, {"subGroups": [{"name": "a"}]}, "subGroups"),
        (o.VolcanoPodGroup, {"networkTopology": {"mode": "hard"}}, "networkTopology"),
        (
            o.ClusterQueue,
            {"preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}}},
            "preemption.borrowWithinCohort",
        ),
    ],
)
def test_a_field_that_is_not_followed_gets_a_warning_even_once_saved(kind, spec, path):
    loaded = read(changed(kind, **spec))
    assert [each.partition(": ")[2] for each in loaded.warnings] == [f"spec.{path} is not followed"]
    assert loads(dump(loaded.objects), "saved.json").warnings == loaded.warnings
