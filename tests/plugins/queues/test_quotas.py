import pytest

from hostler import InputError
from hostler.objects import (
    Deployment,
    DeviceClass,
    ElasticQuota,
    Job,
    KaiQueue,
    Namespace,
    ObjectMeta,
    ResourceClaim,
    ResourceSlice,
    StatefulSet,
    VolcanoPodGroup,
    VolcanoQueue,
    from_data,
)
from hostler.planning.explain import explain
from hostler.testing import make_pod, schedule
from tests.plugins.queues.teams import (
    GPU,
    Live,
    batch,
    cohort,
    flavor,
    gang,
    kueue,
    made,
    message,
    nodes,
    pods,
    started,
)

CLUSTER = [*nodes(2), flavor()]
MODELS = [
    *nodes(2, "a", labels={"model": "a"}),
    *nodes(2, "h", labels={"model": "h"}),
    flavor("a", model="a"),
    flavor("h", model="h"),
]


@pytest.mark.parametrize(
    ("queues", "expected"),
    [
        pytest.param(kueue("a", 5, None), 5, id="alone it has its quota"),
        pytest.param([*kueue("a", 4), *kueue("b", 6)], 10, id="it borrows what is idle"),
        pytest.param([*kueue("a", 4, borrow=1), *kueue("b", 6)], 5, id="borrowing limit"),
        pytest.param([*kueue("a", 4), *kueue("b", 6, lend=2)], 6, id="lending limit"),
        pytest.param([*kueue("a", 4), *kueue("b", 6, "other")], 4, id="not from another cohort"),
        pytest.param([*kueue("a", 0), cohort("all", quota=3)], 3, id="a cohort's own quota"),
        pytest.param(
            [*kueue("a", 2, "x"), *kueue("b", 8, "y"), cohort("x", "all"), cohort("y", "all", lend=3)],
            5,
            id="a cohort's lending limit",
        ),
        pytest.param(
            [*kueue("a", 2, "x"), *kueue("b", 2, "x"), *kueue("c", 9), cohort("x", "all", borrow=1)],
            5,
            id="a cohort's borrowing limit",
        ),
    ],
)
def test_what_a_cluster_queue_may_use(queues, expected):
    assert started([*CLUSTER, *queues, *pods("a", 12)]) == {"a": expected}


def test_what_needs_no_borrowing_goes_first_and_the_rest_by_weight():
    queues = [*kueue("a", 2), *kueue("b", 2, fairSharing={"weight": 2}), *kueue("c", 12)]
    waiting = [*pods("a", 12), *pods("b", 12), *pods("c", 3)]
    assert started([*CLUSTER, *queues, *waiting]) == {"a": 2 + 3, "b": 2 + 6, "c": 3}


def test_cohorts_share_before_their_queues_do():
    tree = [cohort("all", quota=12), cohort("x", "all"), cohort("y", "all")]
    queues = [*kueue("a", 0, "x"), *kueue("b", 0, "x"), *kueue("c", 0, "y")]
    waiting = [pod for team in "abc" for pod in pods(team, 8)]
    assert started([*CLUSTER, *tree, *queues, *waiting]) == {"a": 3, "b": 3, "c": 6}


def test_a_gang_is_charged_whole():
    objects = [*CLUSTER, *kueue("a", 12), *gang("a", 2)]
    assert started(objects) == {}
    assert message(objects, "a/g0").endswith(
        "It is job 1 of 1 in queue a, and waits for quota: it needs 16 nvidia.com/gpu, "
        "and 0 of the 12 that cohort all may have are used or not lent."
    )


def test_a_gang_stays_on_one_model():
    assert started([*MODELS, *kueue("a", {"a": 8, "h": 8}), *gang("a", 2)]) == {}
    decisions = schedule([*MODELS, *kueue("a", {"a": 8, "h": 16}), *gang("a", 2)], batch())
    assert sorted(each.node_name for each in decisions.values()) == ["h0", "h1"]


def test_a_node_of_no_flavor_is_not_used():
    objects = [*nodes(1), flavor("h", model="h"), *kueue("a", {"h": 8}), *pods("a")]
    assert "1 node(s) were of no flavor that the pod's queue has" in message(objects, "a/p0")


def test_a_strict_queue_lets_nobody_pass():
    waiting = [*pods("a", 1, 6), *pods("a", 1, 4, name="big"), *pods("a", 1, 1, name="small")]
    assert started([*CLUSTER, *kueue("a", 8), *waiting]) == {"a": 2}
    strict = [*CLUSTER, *kueue("a", 8, queueingStrategy="StrictFIFO"), *waiting]
    assert started(strict) == {"a": 1}
    assert message(strict, "a/small0").endswith("job 2 of 2 in queue a, and waits for pod a/big0 to start.")


def test_of_jobs_that_come_together_the_shorter_goes_first_unless_the_order_is_fifo():
    objects = [
        *nodes(1),
        *pods("long", 1, 8, limit_h=9, queue=None),
        *pods("short", 1, 8, limit_h=1, queue=None),
    ]
    assert started(objects) == {"short": 1}
    assert started(objects, order="fifo") == {"long": 1}


@pytest.mark.parametrize(
    ("queues", "pod", "expected"),
    [
        ([], {}, "LocalQueue a/main does not exist"),
        (kueue("a", 8)[1:], {}, "ClusterQueue a does not exist"),
        (kueue("a", {"gone": 8}), {}, "queue a names the ResourceFlavor gone, which does not exist"),
        (kueue("a", 8, stopPolicy="Hold"), {}, "queue a is stopped"),
        (kueue("a", 8, namespaceSelector=None), {}, "the namespaceSelector of queue a does not take a"),
        (kueue("a", 8), {"cpu": 1}, "queue a has no quota for cpu"),
        ([*kueue("a", 8), cohort("all", "x"), cohort("x", "all")], {}, "cohort x is its own ancestor"),
        (kueue("a", 8, admissionChecksStrategy={"admissionChecks": [{"name": "x"}]}), {}, "admission checks"),
        ([], {"queue": None, "labels": {"kai.scheduler/queue": "x"}}, "KAI's Queue x does not exist"),
        ([], {"queue": None, "labels": {"hostler/queue": "x"}}, "the profile's queue x does not exist"),
    ],
)
def test_a_pod_that_its_queue_cannot_take_is_told_why(queues, pod, expected):
    assert expected in message([*CLUSTER, *queues, *pods("a", **pod)], "a/p0")


def test_a_namespace_selector_reads_the_namespaces_labels():
    queues = kueue("a", 8, namespaceSelector={"matchLabels": {"gpu": "yes"}})
    assert started([*CLUSTER, *queues, Namespace(ObjectMeta("a", labels={"gpu": "yes"})), *pods("a")]) == {
        "a": 1
    }


def test_what_kueue_has_admitted_is_charged_and_not_admitted_again():
    admitted = pods("a", 3, name="in", annotations={"kueue.x-k8s.io/workload": "w"})
    decisions = schedule([*CLUSTER, *kueue("a", 2), *admitted, *pods("a")], batch())
    assert [key for key, each in decisions.items() if each.node_name] == ["a/in0", "a/in1", "a/in2"]
    assert started([*CLUSTER, *kueue("a", 2), *admitted], defer_to_kueue=False) == {"a": 2}


@pytest.mark.parametrize("kind", [Job, Deployment, StatefulSet])
def test_a_workload_names_the_queue_of_its_pods(kind):
    spec = {"containers": [{"name": "main", "resources": {"requests": {GPU: 1}}}]}
    template = {"metadata": {"labels": {"app": "w"}}, "spec": spec}
    metadata = {"name": "w", "namespace": "a", "labels": {"kueue.x-k8s.io/queue-name": "main"}}
    selector = {"matchLabels": {"app": "w"}}
    workload = from_data(kind, {"metadata": metadata, "spec": {"selector": selector, "template": template}})
    assert started([*CLUSTER, *kueue("a", 1), workload]) == {"a": 1}
    assert started([*CLUSTER, *kueue("a", 0), workload]) == {}


def test_devices_of_claims_are_charged():
    devices = [{"name": f"gpu-{i}"} for i in range(8)]
    pool = {"name": "n0", "resourceSliceCount": 1}
    objects = [*CLUSTER, *kueue("a", 5), made(DeviceClass, "gpu.nvidia.com")]
    objects.append(
        made(ResourceSlice, "s", driver="gpu.nvidia.com", nodeName="n0", pool=pool, devices=devices)
    )
    for i in range(3):
        request = {"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": 2}}
        objects.append(made(ResourceClaim, f"c{i}", "a", devices={"requests": [request]}))
        claims = [{"name": "gpu", "resourceClaimName": f"c{i}"}]
        objects += pods("a", 1, 0, name=f"p{i}", resource_claims=claims)
    assert started(objects) == {"a": 2}


def test_volcanos_queues():
    queues = [
        made(VolcanoQueue, "a", deserved={GPU: 4}, capability={GPU: 14}),
        made(VolcanoQueue, "b", guarantee={"resource": {GPU: 6}}),
    ]
    members = pods("a", 16, queue=None, annotations={"scheduling.k8s.io/group-name": "g"})
    group = made(VolcanoPodGroup, "g", "a", minMember=1, queue="a")
    assert started([*nodes(2), *queues, group, *members]) == {"a": 16 - 6}
    assert started([*nodes(2), queues[0], group, *members]) == {"a": 14}


def test_kais_queues():
    def queue(name, parent, quota, limit, weight):
        free = {"quota": -1, "limit": -1}
        gpu = {"quota": quota, "limit": limit, "overQuotaWeight": weight}
        return made(KaiQueue, name, parentQueue=parent, resources={"gpu": gpu, "cpu": free, "memory": free})

    queues = [queue("top", None, 4, 12, 1), queue("a", "top", 2, -1, 1), queue("b", "top", 2, -1, 3)]
    waiting = [
        pod for team in "ab" for pod in pods(team, 9, queue=None, cpu=1, labels={"kai.scheduler/queue": team})
    ]
    assert started([*nodes(2), *queues, *waiting]) == {"a": 2 + 2, "b": 2 + 6}


def test_elastic_quotas_together_use_no_more_than_their_minimums():
    quotas = [
        made(ElasticQuota, "q", "a", min={GPU: 2}, max={GPU: 9}),
        made(ElasticQuota, "q", "b", min={GPU: 3}),
    ]
    assert started([*nodes(2), *quotas, *pods("a", 12, queue=None)]) == {"a": 5}


def test_the_profiles_own_queues_by_model():
    args = {
        "flavors": {"a": {"model": "a"}, "h": {"model": "h"}},
        "queues": {
            "a": {
                "namespaces": ["a"],
                "quotas": [{"flavor": "a", "limit": 3}, {"flavor": "h", "guarantee": 2}],
            },
            "b": {"quotas": [{"flavor": "h", "guarantee": 12, "lending_limit": 1}]},
        },
    }
    decisions = schedule([*MODELS, *pods("a", 12, queue=None)], batch(**args))
    assert "".join(sorted(each.node_name[:1] for each in decisions.values())) == "aaa" + "h" * (16 - 11)


@pytest.mark.parametrize(
    ("queues", "expected"),
    [
        ({"a": {"parent": "b"}}, "queue a names the parent 'b'"),
        ({"a": {"parent": "b"}, "b": {"parent": "a"}}, "its own ancestor"),
        ({"a": {"namespaces": ["x"]}, "b": {"namespaces": ["x"]}}, "the queues a and b both list x"),
        ({"a": {"quotas": [{"guarantee": 4, "limit": 2}]}}, "the limit 2 is below the guarantee 4"),
        ({"a": {"quotas": [{"guarantee": -1}]}}, "negative"),
        ({"a": {"quotas": [{"flavor": "x"}]}}, "names the flavor 'x'"),
        ({"a": {"quotas": [{}, {}]}}, "two quotas"),
        ({"a": {"quotas": [{"resource": "gpu"}]}}, "'gpu' is not a resource"),
        ({"a": {"namespaces": ["Vision Lab"]}}, "not a namespace's name"),
        ({"a": {"wieght": 2}}, "did you mean 'weight'"),
    ],
)
def test_a_bad_queue_in_the_profile_is_refused(queues, expected):
    with pytest.raises(InputError, match=expected):
        batch(queues=queues)


async def test_explain_names_the_queue_the_place_and_the_cause():
    objects = [*CLUSTER, *kueue("a", 2, None), *pods("a", 1, 2, name="on", node_name="n0"), *pods("a", 2)]
    (found,) = await explain(objects, [batch()], pods=["a/p1"])
    assert found.message.endswith(
        "It is job 2 of 2 in queue a, and waits for quota: it needs 1 nvidia.com/gpu, "
        "and 2 of the 2 that queue a may have are used."
    )


async def test_a_change_of_quota_or_of_a_nodes_model_takes_effect(autojump_clock):
    async with Live([*MODELS, *kueue("a", {"a": 1, "h": 0}), *pods("a", 4)]).scheduling() as live:
        (node,) = live.running().values()
        await live.add(kueue("a", {"a": 2, "h": 0}))
        assert len(live.running()) == 2
        await live.add([each for each in nodes(2, "a", labels={"model": "h"}) if each.name == node])
        assert len(live.running()) == 4


def test_pods_in_no_queue_are_placed_as_ever():
    assert started([*CLUSTER, *kueue("a", 0), make_pod(namespace="a", requests={GPU: 8})]) == {"a": 1}


@pytest.mark.parametrize(
    ("queues", "expected"),
    [
        pytest.param([*kueue("a", {"any": 4}), *kueue("b", {"same": 12})], 4, id="one that it does not list"),
        pytest.param(kueue("a", {"any": 4, "same": 3}), 7, id="both of its own"),
        pytest.param(kueue("a", {"any": 4, "h": 5}), 9, id="one with labels behind one with none"),
    ],
)
def test_flavors_whose_nodes_overlap(queues, expected):
    assert started([*MODELS, flavor(), flavor("same"), *queues, *pods("a", 12)]) == {"a": expected}


def test_a_pod_gets_the_flavor_that_needs_no_borrowing_and_then_the_first():
    def models(quotas):
        objects = [*MODELS, *kueue("a", quotas), *kueue("b", {"a": 8, "h": 8}), *pods("a", 4)]
        return {each.node_name[0] for each in schedule(objects, batch()).values()}

    assert [models(each) for each in ({"a": 0, "h": 4}, {"h": 4, "a": 4}, {"a": 4, "h": 4})] == [
        {"h"},
        {"h"},
        {"a"},
    ]


def test_a_quota_that_a_job_cannot_use_does_not_put_it_ahead_or_hide_what_it_waits_for():
    queues = [*kueue("a", {"a": 8, "h": 0}), *kueue("b", {"a": 0, "h": 4})]
    objects = [
        *MODELS,
        *queues,
        *(pod for team in "ab" for pod in pods(team, 4, node_selector={"model": "h"})),
    ]
    assert started(objects) == {"b": 4}
    assert "waits for quota: it needs 1 nvidia.com/gpu of flavor h" in message(objects, "a/p0")


def test_a_strict_queue_goes_by_age_whatever_the_limits():
    waiting = [*pods("a", 1, 9, name="big"), *pods("a", limit_h=1)]
    assert started([*CLUSTER, *kueue("a", 8, queueingStrategy="StrictFIFO"), *waiting]) == {}


def test_gpus_are_shared_by_weight_where_only_cpu_is_guaranteed():
    queues = {
        "a": {"namespaces": ["a"], "quotas": [{"resource": "cpu", "guarantee": 64}]},
        "b": {"namespaces": ["b"], "weight": 3},
    }
    waiting = [pod for team in "ab" for pod in pods(team, 16, queue=None)]
    assert started([*nodes(2), *waiting], queues=queues) == {"a": 4, "b": 12}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"kueue.x-k8s.io/queue-name": "other", "kueue.x-k8s.io/managed": "true"}, {"a": 2}),
        ({"hostler/queue": "org"}, {}),
        ({"hostler/queue": "tests"}, {"a": 1}),
    ],
)
def test_no_label_gets_a_pod_out_of_its_namespaces_queue(labels, expected):
    queues = {
        "org": {},
        "a": {"parent": "org", "namespaces": ["a"], "quotas": [{"limit": 2}]},
        "tests": {"parent": "a", "quotas": [{"limit": 1}]},
    }
    assert started([*nodes(1), *pods("a", 4, queue=None, labels=labels)], queues=queues) == expected


def test_what_is_not_lent_stays_free_beside_pods_in_no_queue_and_cordoned_nodes():
    queues = {"a": {"namespaces": ["a"]}, "b": {"quotas": [{"guarantee": 4, "lending_limit": 0}]}}
    others = [*nodes(1, "off", unschedulable=True), *pods("other", 1, 8, queue=None, node_name="n0")]
    assert started([*nodes(2), *others, *pods("a", 8, queue=None)], queues=queues) == {"a": 4}


def test_kai_keeps_what_cannot_be_preempted_within_the_guarantee():
    free = {"quota": -1, "limit": -1}
    queue = made(KaiQueue, "a", resources={"gpu": {"quota": 3, "limit": -1}, "cpu": free, "memory": free})
    waiting = pods("a", 8, queue=None, labels={"kai.scheduler/queue": "a"}, priority=100)
    assert started([*nodes(1), queue, *waiting]) == {"a": 3}
