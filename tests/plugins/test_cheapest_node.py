import pytest

from hostler import Profile, load_config
from hostler.testing import check_plugin, make_node, make_pod, schedule
from hostler_plugins.cheapest_node import CheapestNode
from tests.plugins.verdicts import examine


def priced(*prices, cpus=(4, 4, 4, 4)):
    return [
        make_node(f"n{n}", cpu=cpu, annotations=None if price is None else {"hostler/price": price})
        for n, (price, cpu) in enumerate(zip(prices, cpus, strict=False))
    ]


CASES = {
    "even steps, however far apart": (priced("0.2", "0.1", "900"), None, [50, 100, 0]),
    "one price": (priced("1", "1.0"), None, [0, 0]),
    "free is a price": (priced("0", "1"), None, [100, 0]),
    "none is dearest": (priced(None, "5", "1"), None, [0, 50, 100]),
    "nonsense is none": (priced("cheap", "-1", None, "1"), None, [0, 0, 0, 100]),
    "by unit": (priced("1", "2", cpus=(2, 8)), "cpu", [0, 100]),
    "equal by unit": (priced("0.3", "0.1", "1", cpus=(3, 1, 1)), "cpu", [100, 100, 0]),
    "without the resource": (priced("1", "2", cpus=(0, 8)), "cpu", [0, 100]),
}


@pytest.mark.parametrize(("nodes", "per", "scores"), CASES.values(), ids=CASES)
def test_scores(nodes, per, scores):
    assert examine("CheapestNode", make_pod(), nodes, {"per": per})[1] == scores


def test_the_bundled_profile_fills_nodes_in_order_of_price():
    pods = [make_pod(f"p{n}", cpu=2) for n in range(5)]
    decisions = schedule([*priced("3", "1", "2"), *pods], load_config("cheapest").profiles[0])
    assert [each.node_name for each in decisions.values()] == ["n1", "n1", "n2", "n2", "n0"]


def test_its_caching_is_correct():
    check_plugin(Profile.default().with_plugin(CheapestNode), [*priced("3", None, "2", "1"), make_pod(cpu=1)])
