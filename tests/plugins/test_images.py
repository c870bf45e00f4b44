import pytest

from hostler.testing import make_node, make_pod
from tests.plugins.verdicts import container, examine

MIB = 2**20
NODES = [
    make_node("a", images={"common:1": 500 * MIB, "rare:1": 1000 * MIB, "host:5000/x:latest": 4000 * MIB}),
    make_node("b", images={"common:1": 500 * MIB, "tiny:1": 40 * MIB}),
]

SCORES = {
    "on every node": ({"image": "common:1"}, [48, 48]),
    "on half of them it counts half": ({"image": "rare:1"}, [48, 0]),
    "under 23 MiB": ({"image": "tiny:1"}, [0, 0]),
    "on no node": ({"image": "common:2"}, [0, 0]),
    "untagged, and over 1000 MiB": ({"image": "host:5000/x"}, [100, 0]),
    "with init containers": ({"image": "common:1", "init_containers": [container(image="rare:1")]}, [49, 24]),
}


@pytest.mark.parametrize(("fields", "scores"), SCORES.values(), ids=SCORES)
def test_score(fields, scores):
    assert examine("ImageLocality", make_pod(**fields), NODES)[1] == scores
