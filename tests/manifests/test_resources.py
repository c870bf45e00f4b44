"""Each verdict, and each of a LimitRange's messages, is that of kube-apiserver 1.34."""

import pytest

from hostler.errors import InputError
from hostler.manifests.canonical import canonical
from hostler.manifests.pod_policies import check_claim
from hostler.manifests.problems import FieldError
from hostler.objects import Quantity
from tests.manifests.samples import container, manifest, pod, pods, read

PAGES, GPU = "hugepages-2Mi", "example.com/gpu"
VM = manifest("RuntimeClass", "vm", overhead={"podFixed": {"cpu": 1}})
ONE_CPU = container(limits={"cpu": 1})


def sized(**resources):
    return {"containers": [container(**resources)]}


def limit_range(type_name, name="range", **fields):
    return manifest("LimitRange", name, spec={"limits": [{"type": type_name, **fields}]})


def ports(*host_ports):
    return {
        "containers": [container() | {"ports": [{"containerPort": 1, "hostPort": n}]} for n in host_ports]
    }


def refusal(*documents):
    with pytest.raises(InputError) as caught:
        read(*documents)
    return str(caught.value)


POD_MAX = limit_range("Pod", max={"cpu": 1})
RATIO = limit_range("Container", maxLimitRequestRatio={"cpu": 2})
ACCEPTED = {
    "whole pages": (sized(limits={PAGES: "1Gi", "cpu": 1}), []),
    "memory from a range": (sized(limits={PAGES: "2Mi"}), [limit_range("Container", default={"memory": 9})]),
    "the pod's pages": ({"resources": {"limits": {PAGES: "2Mi"}}, **sized(requests={"cpu": 1})}, []),
    "Kubernetes' own": (sized(requests={"kubernetes.io/a": "0.5"}, limits={"kubernetes.io/a": 2}), []),
    "rounded to a whole": (sized(limits={GPU: "0.9999"}), []),
    "two host ports": (ports(80, 81, 0, 0), []),
    "one container with no limit": ({"containers": [ONE_CPU, container()]}, [POD_MAX]),
    "an init container runs alone": ({"containers": [ONE_CPU], "initContainers": [ONE_CPU]}, [POD_MAX]),
    "overhead": ({"containers": [ONE_CPU], "runtimeClassName": "vm"}, [POD_MAX, VM]),
    "a pod-level limit": ({"resources": {"limits": {"cpu": 1}}}, [POD_MAX]),
    "a later range's default": ({}, [POD_MAX, limit_range("Container", "z", default={"cpu": 1})]),
    "at the ratio": (sized(requests={"cpu": 1}, limits={"cpu": 2}), [RATIO]),
}


@pytest.mark.parametrize(("spec", "policies"), ACCEPTED.values(), ids=ACCEPTED)
def test_accepted(spec, policies):
    assert len(pods(pod(**spec), *policies)) == 1


INVALID = {
    "part of a page": (sized(limits={PAGES: "3Mi", "cpu": 1}), "3Mi is not a whole number of 2Mi pages"),
    "no page size": (sized(limits={"hugepages-big": 1, "cpu": 1}), "must end in the size of a page"),
    "pages alone": (sized(limits={PAGES: "2Mi"}), "needs cpu or memory"),
    "pages with no limit": (sized(requests={PAGES: "2Mi", "cpu": 1}), f"limits[{PAGES}]: missing"),
    "fewer pages": (sized(requests={PAGES: "2Mi", "cpu": 1}, limits={PAGES: "4Mi"}), "must equal the limit"),
    "half a GPU": (sized(limits={GPU: "500m"}), "500m must be a whole number"),
    "fewer GPUs": (sized(requests={GPU: 1}, limits={GPU: 2}), "1 must equal the limit of 2"),
    "a quota's name": (sized(limits={f"requests.{GPU}": 1}), "only a ResourceQuota"),
    "init container": ({"initContainers": [container(limits={GPU: "0.5"})]}, "spec.initContainers[0]"),
    "pod asks less": ({"resources": {"requests": {"cpu": 1}}, **sized(requests={"cpu": 2})}, "containers' 2"),
    "pod allows less": (
        {"resources": {"limits": {"cpu": 1}}, **sized(requests={"cpu": 1}, limits={"cpu": 2})},
        "2 is above the pod's limit of 1",
    ),
    "Windows": ({"resources": {"limits": {"cpu": 1}}, "os": {"name": "windows"}}, "Windows"),
    "a host port twice": (ports(80, 80), "containers[1].ports[0].hostPort: the pod takes TCP port 80 twice"),
    "hostNetwork": ({"hostNetwork": True, **ports(80)}, "must be the containerPort"),
}


@pytest.mark.parametrize(("spec", "message"), INVALID.values(), ids=INVALID)
def test_invalid_in_a_new_pod_but_taken_from_a_dump(spec, message):
    assert message in refusal(pod(**spec))
    assert pods(pod(metadata={"uid": "1"}, **spec))


def test_a_default_limit_below_the_request():
    said = refusal(pod(**sized(requests={"cpu": 2})), limit_range("Container", default={"cpu": 1}))
    assert said.endswith("requests[cpu]: 2 is above the default limit of 1")


HALVES = [container(limits={"cpu": "0.75", "memory": size}) for size in ("1Gi", "512Mi")]
ONE_ASKS = {"containers": [ONE_CPU, container(requests={"cpu": 1})]}
FORBIDDEN = {
    "sums": (
        {"containers": HALVES},
        limit_range("Pod", max={"cpu": 1, "memory": "1Gi"}),
        "[maximum cpu usage per Pod is 1, but limit is 1500m,"
        " maximum memory usage per Pod is 1Gi, but limit is 1536Mi]",
    ),
    "no limit": ({}, POD_MAX, "maximum cpu usage per Pod is 1.  No limit is specified"),
    "no request": (
        {},
        limit_range("Pod", min={"cpu": "0.5"}),
        "minimum cpu usage per Pod is 500m.  No request is specified",
    ),
    "high request": (ONE_ASKS, POD_MAX, "maximum cpu usage per Pod is 1, but request is 2"),
    "low limit": (
        ONE_ASKS,
        limit_range("Pod", min={"cpu": 2}),
        "minimum cpu usage per Pod is 2, but limit is 1",
    ),
    "sidecar": (
        {"containers": [ONE_CPU], "initContainers": [ONE_CPU | {"restartPolicy": "Always"}]},
        POD_MAX,
        "maximum cpu usage per Pod is 1, but limit is 2",
    ),
    "pod level": (
        {"containers": [ONE_CPU], "resources": {"limits": {"cpu": 2}}},
        POD_MAX,
        "maximum cpu usage per Pod is 1, but limit is 2",
    ),
    "init container": (
        {"initContainers": [container(limits={"memory": "0.5Gi"})]},
        limit_range("Container", min={"memory": "1024Mi"}),
        "minimum memory usage per Container is 1Gi, but request is 512Mi",
    ),
    "ratio": (
        sized(requests={"cpu": "300m"}, limits={"cpu": 1}),
        RATIO,
        "cpu max limit to request ratio per Container is 2, but provided ratio is 3.333333",
    ),
    "ratio with no limit": (
        sized(requests={"cpu": 1}),
        RATIO,
        "cpu max limit to request ratio per Container is 2, but no limit is specified or limit is 0",
    ),
    "ratio with nothing": (
        {},
        RATIO,
        "cpu max limit to request ratio per Container is 2, but no request is specified or request is 0",
    ),
}


@pytest.mark.parametrize(("spec", "policy", "message"), FORBIDDEN.values(), ids=FORBIDDEN)
def test_forbidden_by_a_limit_range(spec, policy, message):
    assert refusal(pod(**spec), policy).endswith(f"forbidden by LimitRange range: {message}")


@pytest.mark.parametrize(("size", "word", "bound"), [("1Gi", "minimum", "2Gi"), ("5Gi", "maximum", "4Gi")])
def test_a_claim_is_held_to_a_limit_range(size, word, bound):
    bounds = limit_range("PersistentVolumeClaim", min={"storage": "2Gi"}, max={"storage": "4Gi"})
    [policy] = read(bounds).objects
    within, outside = (
        read(
            manifest("PersistentVolumeClaim", "c", spec={"resources": {"requests": {"storage": n}}})
        ).objects[0]
        for n in (bound, size)
    )
    check_claim(within, policy)
    with pytest.raises(FieldError) as caught:
        check_claim(outside, policy)
    message = f"{word} storage usage per PersistentVolumeClaim is {bound}, but request is {size}"
    assert caught.value.problem.endswith(message)


BAD_RANGES = {
    "did you mean 'Pod'": limit_range("pod"),
    "only a Container has defaults": limit_range("Pod", default={"cpu": 1}),
    "needs a min or a max": limit_range("PersistentVolumeClaim"),
    "min[cpu]: 2 is above the max of 1": limit_range("Container", min={"cpu": 2}, max={"cpu": 1}),
    "0.5 is below 1": limit_range("Container", maxLimitRequestRatio={"cpu": "0.5"}),
}


@pytest.mark.parametrize(("message", "document"), BAD_RANGES.items(), ids=BAD_RANGES)
def test_an_invalid_limit_range(message, document):
    assert message in refusal(document)


SPELLINGS = {
    "2000m": "2",
    "2000": "2k",
    "1e3": "1e3",
    "1048576": "1048576",
    "1.1Gi": "1181116006400m",
    "0Gi": "0",
}


@pytest.mark.parametrize(("written", "spelt"), SPELLINGS.items())
def test_canonical_spelling(written, spelt):
    assert canonical(Quantity(written)) == spelt


def test_an_extended_resource_with_no_limit_gets_one_warning():
    loaded = read(*(pod(name, **sized(requests={GPU: 1})) for name in "ab"))
    assert loaded.warnings == [
        f"Pod default/a: an API server would refuse it, as it requests {GPU} with no limit"
    ]
