import subprocess
import sys

import pytest

from hostler import ClusterSnapshot
from hostler.objects import Device, from_data
from hostler.testing import make_node, schedule
from hostler_plugins.dynamic_resources.pools import Model
from hostler_plugins.dynamic_resources.selectors import Selector, SelectorError
from tests.plugins.dynamic_resources.builders import (
    DRIVER,
    asks,
    devices,
    make_claim,
    make_class,
    make_slice,
    user,
    want,
)
from tests.plugins.dynamic_resources.cases import EXPRESSIONS, SELECTED

MODEL = Model(DRIVER, from_data(Device, SELECTED))
GPU = f'device.attributes["{DRIVER}"]'


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expression(expression):
    assert Selector(expression).matches(MODEL) is EXPRESSIONS[expression]


def nested(depth, first, step):
    """Binds x again and again."""
    return f"cel.bind(x, {first}, " + f"cel.bind(x, {step}, " * depth + "size(x) > 0" + ")" * (depth + 1)


TEN = str(list(range(10)))
FAULTS = {
    "syntax": ("device.driver ==", "compile error: .*Syntax error"),
    "unknown function": ("nope(1)", "compile error: .*undeclared reference to 'nope'"),
    "not a boolean": ("1", "compile error: must evaluate to bool"),
    "not a boolean on this device": (f"{GPU}.model", "runtime error: the result is string"),
    "missing attribute": (f"{GPU}.absent == 1", "runtime error: no such key: absent$"),
    "bad quantity": ('quantity("x") == quantity("1")', "runtime error: 'x' is not a quantity"),
    "a version is no quantity": (f'{GPU}.firmware.isLessThan(quantity("1"))', "no such overload"),
    "too long": ("true" + " " * 10240, "longer than 10240"),
    "too deep": ("(" * 1000 + "true" + ")" * 1000, "compile error"),
    "a long chain": ("1" + "+1" * 4000 + " > 0", "compile error"),
    "nested loops": (f"{TEN}.all(x, " * 7 + "true" + ")" * 7, "too complex"),
    "many turns": ("lists.range(120).all(x, lists.range(120).all(y, true))", "budget exceeded"),
    "a huge range": ("size(lists.range(2000000000)) > 0", "too complex"),
    "a computed range": ("size(lists.range(50000 * 50000)) > 0", "too complex"),
    "growing text": (nested(9, '"abcdefgh"', "x + x + x + x + x + x + x + x"), "too complex"),
    "growing lists": (nested(9, TEN, "[x, x, x, x, x, x, x, x]"), "too complex"),
    "squared text": (nested(5, f"{GPU}.model", 'x.replace("", x)'), "too complex"),
    "squared lists": (nested(4, TEN, "x.map(y, x).flatten()"), "too complex"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_fault(name):
    expression, reason = FAULTS[name]
    with pytest.raises(SelectorError, match=reason):
        Selector(expression).matches(MODEL)


@pytest.mark.parametrize(
    "expression",
    [
        " || ".join(f'{GPU}.model == "a{number}"' for number in range(101)),
        "device.attributes.all(d, device.attributes[d].all(k, k.size() > 1 && device.driver != k))",
        f'{GPU}.model.split("1").map(part, part.trim()).join("-").replace("-", "1") == "a100"',
    ],
    ids=["long", "all attributes", "text"],
)
def test_ordinary_work_is_within_the_limit(expression):
    assert Selector(expression).matches(MODEL)


def test_a_bad_expression_fails_only_its_own_pod():
    claims = make_claim("bad", asks(want(1, "gpu.absent"))), make_claim("good")
    decisions = schedule(
        [make_node("a"), make_slice("a", devices(1)), make_class(), *claims, user("bad"), user("good")]
    )
    reason = "claim default/bad: selector #0: CEL runtime error: no such key: absent"
    assert reason in decisions["default/bad"].message
    assert decisions["default/good"].node_name == "a"


def test_an_expression_runs_once_for_each_distinct_device(monkeypatch):
    runs, evaluate = [], Selector._evaluate
    monkeypatch.setattr(Selector, "_evaluate", lambda *arguments: runs.append(1) or evaluate(*arguments))
    snapshot = ClusterSnapshot([make_class("gpu", "device.driver != 'counted'")])
    for number in range(6):
        snapshot.put(make_node(f"n{number}"))
        snapshot.put(make_slice(f"n{number}", devices(4, model=number % 2)))
    for number in range(8):
        snapshot.put(make_claim(f"c{number}", asks(want(1 + number % 2))))
        snapshot.schedule_pod_on_any_node_matching(user(f"c{number}"))
    assert len(runs) == 2


def test_the_library_is_imported_on_first_use():
    code = "import hostler, sys; hostler.ClusterSnapshot(); sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
