"""However a manifest is damaged, it loads or is refused in words."""

import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from hostler.errors import InputError
from hostler.manifests import dump, loads
from hostler.manifests.kubectl_yaml import to_yaml
from tests.manifests.samples import container, manifest, pod, read, template, workload

SPEC = {
    "containers": [container(limits={"cpu": 1}) | {"ports": [{"containerPort": 80}]}],
    "tolerations": [{"key": "a"}],
    "volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}],
}
CLAIM = {"devices": {"requests": [{"name": "gpu", "deviceClassName": "gpu"}]}}
DOCUMENTS = [
    manifest("Node", "a", status={"capacity": {"pods": 1}}),
    manifest("ResourceClaim", "c", spec=CLAIM) | {"apiVersion": "resource.k8s.io/v1beta1"},
    pod(**SPEC),
    pod("old", metadata={"uid": "1"}, nodeName="a", **SPEC),
    *(workload(kind, template=template(**SPEC)) for kind in ("Deployment", "DaemonSet", "Job")),
    workload("StatefulSet", template=template(**SPEC), volumeClaimTemplates=[{"metadata": {"name": "d"}}]),
    workload("StatefulSet", "old", metadata={"uid": "2"}, volumeClaimTemplates=[{"metadata": {"name": "d"}}]),
]
JUNK = [None, True, -1, 10**30, 1.5, "", "\x1b[2J", "List", [], [None], [[1]], {}, {"\x07": None}, {"a": {}}]


def paths(data, path=()):
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield (*path, key)
            yield from paths(data[key], (*path, key))


def assert_loads_or_is_refused(load):
    try:
        loaded = load()
        texts = loaded.warnings
    except InputError as error:
        texts = [str(error)]
    else:
        assert len(loads(dump(loaded.objects), "saved").objects) == len(loaded.objects)
    assert all(text.isprintable() for text in texts)


def test_any_value_in_any_field():
    for document in DOCUMENTS:
        for *parents, key in paths(document):
            for junk in JUNK:
                damaged = inner = copy.deepcopy(document)
                for parent in parents:
                    inner = inner[parent]
                inner[key] = junk
                assert_loads_or_is_refused(lambda damaged=damaged: read(DOCUMENTS[0], damaged))


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.sampled_from([to_yaml(DOCUMENTS), dump(read(*DOCUMENTS).objects)]),
    st.integers(0),
    st.binary(max_size=3),
)
def test_any_bytes_anywhere(text, position, junk):
    position %= len(text)
    assert_loads_or_is_refused(lambda: loads(text[:position] + junk + text[position + 1 :], "in"))
