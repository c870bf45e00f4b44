"""One node's devices, and claims that arrive in turn, each with what it gets (None for nothing).

tests/cluster/test_devices.py holds the real kube-scheduler to the same rows.
"""

from tests.plugins.dynamic_resources.builders import asks, counters, device, devices, selectors, want

NUMA = [device(f"d{n}", numa=numa, big=n >= 2) for n, numa in enumerate([0, 1, 2, 1])]
MIG = [
    device("whole", draws={"memory": 40}, size=40),
    *(device(f"half{n}", draws={"memory": 20}, size=20) for n in range(2)),
    *(device(f"small{n}", draws={"memory": 10}, size=10) for n in range(4)),
]
CARD = {"sharedCounters": counters({"memory": 40})}
STEPS = {"default": 20, "validRange": {"min": 10, "step": 10, "max": 50}}
SIZES = {"default": 10, "validValues": [10, 25, 50]}


def share(amount, count=1, **keywords):
    return asks(want(count, share={"memory": amount}), **keywords)


def opaque(text, *requests):
    return {"requests": requests, "opaque": {"driver": "gpu.example.com", "parameters": {"text": text}}}


CASES = {
    "devices go in order, once each": (
        devices(3),
        {},
        [(asks(want(2)), "d0 d1"), (asks(want(2)), None), (asks(want()), "d2")],
    ),
    "an early request gives way to a later one": (
        NUMA,
        {},
        [(asks(want(), want(1, "gpu.numa == 0")), "d1 d0")],
    ),
    "all means every selected device, and at least one": (
        NUMA,
        {},
        [
            (asks(want("All", "gpu.numa == 7")), None),
            (asks(want("All", "gpu.big")), "d2 d3"),
            (asks(want("All")), None),
        ],
    ),
    "the first option that fits": (
        NUMA,
        {},
        [(asks([want(3, "gpu.big"), want(2, "gpu.big"), want()]), "d2 d3"), (asks([want(3), want()]), "d0")],
    ),
    "an option gives way to a later request": (NUMA, {}, [(asks([want(4), want()], want()), "d0 d1")]),
    "matching attributes": (
        NUMA,
        {},
        [(asks(want(2), match="numa"), "d1 d3"), (asks(want(), want(), match="numa"), None)],
    ),
    "a constraint binds only its requests": (
        NUMA,
        {},
        [(asks(want(), want(), want(), match="numa", among=["r0", "r2"]), "d1 d0 d3")],
    ),
    "a device without the attribute matches nothing": (NUMA, {}, [(asks(want(), match="absent"), None)]),
    "distinct attributes": (NUMA, {}, [(asks(want(), want(), distinct="big"), "d0 d2")]),
    "admin access takes nothing and needs nothing free": (
        devices(1),
        {},
        [
            (asks(want(adminAccess=True)), "d0"),
            (asks(want()), "d0"),
            (asks(want("All", adminAccess=True)), "d0"),
            (asks(want(2, adminAccess=True)), None),
        ],
    ),
    "configuration follows the chosen option": (
        devices(1),
        {},
        [(asks([want(2), want()], config=[opaque("a"), opaque("b", "r0/s0"), opaque("c", "r0/s1")]), "d0")],
    ),
    "taints need tolerating": (
        [device("sick", taint="ecc"), device("well")],
        {},
        [
            (asks(want("All")), None),
            (asks(want()), "well"),
            (asks(want(tolerate="other")), None),
            (asks(want(tolerate="ecc")), "sick"),
        ],
    ),
    "shares add up": (
        devices(2, {"memory": 100}, shared=True),
        {},
        [(share(60), "d0=60"), (share(60), "d1=60"), (share(41), None), (share(40), "d0=40")],
    ),
    "no amount means all of it": (
        devices(2, {"cores": 8, "memory": 100}, shared=True),
        {},
        [(share(1), "d0=8=1"), (asks(want()), "d1=8=100"), (share(1), None)],
    ),
    "one request may share a device with itself, unless told not to": (
        [device(f"d{n}", {"memory": 100}, shared=True, index=n) for n in range(2)],
        {},
        [(share(10, 2), "d0=10 d0=10"), (share(10, 2, distinct="index"), "d0=10 d1=10")],
    ),
    "all includes shared devices that are full": (
        devices(2, {"memory": 100}, shared=True),
        {},
        [(share(100), "d0=100"), (share(1, "All"), None)],
    ),
    "a range rounds up": (
        devices(1, {"memory": (100, STEPS)}, shared=True),
        {},
        [(share(51), None), (share(3), "d0=10"), (share(21), "d0=30"), (asks(want()), "d0=20")],
    ),
    "valid values round up": (
        devices(1, {"memory": (100, SIZES)}, shared=True),
        {},
        [(share(51), None), (share(11), "d0=25"), (asks(want()), "d0=10")],
    ),
    "an amount only filters devices that are not shared": (
        [device("bare"), device("small", {"memory": 10}), device("large", {"memory": 80})],
        {},
        [(share(20), "large"), (share(20), None)],
    ),
    "a shared device without capacity never fills": (devices(1, shared=True), {}, [(asks(want()), "d0")] * 3),
    "partitions draw on shared counters": (
        MIG,
        CARD,
        [
            (asks(want(1, "gpu.size == 10")), "small0"),
            (asks(want(1, "gpu.size == 40")), None),
            (asks(want(2, "gpu.size == 20")), None),
            (asks(want(2)), "half0 small1"),
            (asks(want()), None),
        ],
    ),
    "partitions are searched": (MIG, CARD, [(asks(want(3)), "half0 small0 small1")]),
}

UPSTREAM_FAULTS = {
    "distinct attributes",
    "shares add up",
    "no amount means all of it",
    "an amount only filters devices that are not shared",
}
"""The cases that kube-scheduler 1.34.3 gets wrong, as docs/devices.md lists."""

_GPU, _MEMORY = 'device.attributes["gpu.example.com"]', 'device.capacity["gpu.example.com"].memory'
SELECTED = device(
    "d0",
    {"memory": "80Gi"},
    model="a100",
    numa=1,
    healthy=False,
    firmware={"version": "1.10.0-rc.2+b7"},
    **{"pci.example.com/root": "r0"},
)
EXPRESSIONS = {
    f'{_GPU}.model in ["a100", "h100"] && {_GPU}.numa < 2 && !{_GPU}.healthy': True,
    f'{_GPU}.model.upperAscii().startsWith("A") && {_GPU}.model.matches("^a[0-9]+$")': True,
    "device.attributes['pci.example.com'].root == 'r0'": True,
    'has(device.attributes["other.example.com"].speed)': False,
    'device.attributes["other.example.com"].?speed.orValue(5) == 5': True,
    '"x.io" in device.attributes && device.attributes["x.io"].speed > 1': False,
    '"device.attributes[".size() == 18 && device.attributes[device.driver].numa == 1': True,
    f"cel.bind(g, {_GPU}, g.numa == 0 || g.model == 'a100')": True,
    'device.attributes.exists(domain, "root" in device.attributes[domain])': True,
    f'{_MEMORY} == quantity("81920Mi") && {_MEMORY}.isGreaterThan(quantity("80G"))': True,
    f'{_MEMORY}.sub(quantity("1Gi")).add(1).compareTo(quantity("79Gi")) == 1': True,
    f'{_MEMORY}.asInteger() == 85899345920 && !quantity("500m").isInteger()': True,
    'sign(quantity("-1k")) == -1 && quantity("500m").asApproximateFloat() == 0.5 && !isQuantity("1x")': True,
    f'{_GPU}.firmware.isGreaterThan(semver("1.9.0")) && {_GPU}.firmware.minor() == 10': True,
    f'{_GPU}.firmware.isLessThan(semver("1.10.0")) && {_GPU}.firmware == semver("1.10.0-rc.2")': True,
    f'{_GPU}.firmware.compareTo(semver("1.10.0-rc.10")) >= 0': False,
    'semver("v1.02", true) == semver("1.2.0") && !isSemver("1.2") && isSemver("1.2", true)': True,
    "device.allowMultipleAllocations": False,
}
"""Whether each expression selects `SELECTED`."""

TAINT_RULES = {
    "a pool": ({}, None),
    "a device": ({"device": "d0"}, "d1"),
    "another driver": ({"driver": "other.example.com"}, "d0"),
    "a class": ({"deviceClassName": "gpu"}, None),
    "a missing class": ({"deviceClassName": "absent"}, "d0"),
    "an expression": ({"selectors": selectors(f"{_GPU}.numa < 2")}, "d2"),
    "an expression that fails": ({"selectors": selectors(f"{_GPU}.absent")}, "d0"),
}
"""What a rule selects within a pool of `NUMA`, and the first device that it leaves untainted."""
